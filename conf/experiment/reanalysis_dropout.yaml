# @package _global_
# The two rows of `reanalysis` whose signal is faint, under other kinds of dropout.
#   cohortkg benchmark experiment=reanalysis_dropout cohort.path=FOLDER
defaults:
  - reanalysis
  - _self_

out: results/reanalysis_dropout

sweep: [time=none, model.layers=3]
runs:
  - [label=caresm_outcome_edge/1_mask, schema=caresm, "faults=[values_dropped,outcome_edge]",
     "checks.allow=[reach,accounting,leakage]", model.masks=1]
  - [label=sphn_generic_age/1_mask, schema=sphn, "faults=[generic_age_edge]", model.masks=1]
  - [label=caresm_outcome_edge/no_dropout, schema=caresm, "faults=[values_dropped,outcome_edge]",
     "checks.allow=[reach,accounting,leakage]", model.dropout=0]
  - [label=sphn_generic_age/no_dropout, schema=sphn, "faults=[generic_age_edge]", model.dropout=0]
  - [label=sphn_generic_age/8_masks, schema=sphn, "faults=[generic_age_edge]", model.masks=8]
