# The control for `labels`: the same vectors, each given to another label.
defaults:
  - labels
  - _self_

_target_: cohortkg.ontology.ShuffledLabels
