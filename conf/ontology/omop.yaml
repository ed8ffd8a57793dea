# Each record is linked to its code's ancestors in the OMOP vocabularies.
_target_: cohortkg.ontology.OmopAncestors
path: ???  # the folder of an Athena download
