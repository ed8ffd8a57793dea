# Each record is linked to its code's ancestors in the OMOP vocabularies.
_target_: cohortkg.ontology.OmopAncestors
path: ${oc.select:cohort.path,null}  # an Athena download; by default the vocabulary of cohort=omop
