# Shared nodes start from OWL2Vec* vectors of ontologies and the cohort's codes. Needs the `ontology` extra.
_target_: cohortkg.ontology.OWL2Vec
files: []  # OWL ontologies, such as the SPHN schema, besides the shipped vocabulary
depth: 3  # tokens of a walk after its first, predicates included
dimensions: 100
epochs: 10
vector: both  # that of a node's iri, of its label's words, or both
