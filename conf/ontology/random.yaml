_target_: cohortkg.ontology.Ontology
