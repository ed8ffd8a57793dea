# Each record is linked to its code's ancestors: those that ATC and ICD spell out, and those in ontology.files.
_target_: cohortkg.ontology.CodeAncestors
