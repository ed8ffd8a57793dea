# Your own triples, as cohort=rdf read them.
template: as_is
