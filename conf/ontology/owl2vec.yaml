# Shared nodes start from OWL2Vec* vectors of ontologies and the cohort's codes. Needs the `ontology` extra.
_target_: cohortkg.ontology.OWL2Vec
