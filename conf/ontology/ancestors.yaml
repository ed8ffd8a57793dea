# Each record is linked to the ancestors that its ATC or ICD code spells out.
_target_: cohortkg.ontology.CodeAncestors
