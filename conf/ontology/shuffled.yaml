# The control for `labels`: the same vectors, each given to another label.
_target_: cohortkg.ontology.ShuffledLabels
