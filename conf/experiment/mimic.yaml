# @package _global_
# Schemas against tabular models on MIMIC-IV's subarachnoid haemorrhages. See experiments/mimic/.
#   cohortkg benchmark experiment=mimic cohort.path=FOLDER
defaults:
  - override /cohort: mimic

out: results/mimic

# None of these schemas holds encounters, so the tables do not get them either.
cohort:
  encounters: false

sweep: ["cohort.landmark=24,48,72"]
runs:
  - ["model=xgboost,logreg"]
  - [model=rgcn, "schema=sphn,sphn_released,caresm,caresm_compiled"]
