# @package _global_
# The re-analysis of Jhee et al. (ESWC 2025), row by row. See docs/reanalysis.md.
#   cohortkg benchmark experiment=reanalysis cohort.path=FOLDER
defaults:
  - override /cohort: neurovasc
  - override /model: rgcn_published

folds:
  stratify_validation: false
importance: false
out: results/reanalysis

sweep: []
runs:
  # The graphs hold no time. The study's were ranks of randomly drawn dates, which say nothing.
  # Rows with model.masks=1 were measured with one dropout mask for each merged node.
  - [label=sphn, model.masks=1, schema=sphn, time=none, model.layers=3]
  - [label=caresm_as_published, model.masks=1, schema=caresm, time=none, model.layers=3, "faults=[values_dropped]",
     "checks.allow=[reach,accounting]"]

  - [label=logreg, model=logreg]
  - [label=forest, model=random_forest, model.trees=100]
  - [label=mlp, model=mlp]
  - [label=old_logreg, cohort.table=syn_data_2024-09.csv, model=logreg]
  - [label=old_forest, cohort.table=syn_data_2024-09.csv, model=random_forest, model.trees=100]
  - [label=old_mlp, cohort.table=syn_data_2024-09.csv, model=mlp]
  - [label=age_alone, model=random_forest, model.trees=100, "features=[age]"]
  - [label=sex_alone, model=random_forest, model.trees=100, "features=[sex]"]
  - [label=events_alone, model=random_forest, model.trees=100, "features=[event]"]
  - [label=caresm_read_back, schema=caresm, model=read_back, model.trees=100]

  - [label=caresm_4_layers, model.masks=1, schema=caresm, time=none, model.layers=4]
  - [label=caresm_4_layers_unit, model.masks=1, schema=caresm, time=none, model.layers=4, model.vectors=unit]
  - [label=sphn_generic_age, schema=sphn, time=none, model.layers=3, "faults=[generic_age_edge]"]
  - [label=caresm_outcome_edge, schema=caresm, time=none, model.layers=3,
     "faults=[values_dropped,outcome_edge]", "checks.allow=[reach,accounting,leakage]"]
  - [label=caresm_5_layers_no_values, model.masks=1, schema=caresm, time=none, model.layers=5, "faults=[values_dropped]",
     "checks.allow=[accounting]"]
  - [label=caresm_5_layers, model.masks=1, schema=caresm, time=none, model.layers=5]
  - [label=caresm_5_layers_unit, model.masks=1, schema=caresm, time=none, model.layers=5, model.vectors=unit]
