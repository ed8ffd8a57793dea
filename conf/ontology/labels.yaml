# Shared nodes start from a language model's vectors of their labels. Needs the `ontology` extra.
_target_: cohortkg.ontology.Labels
