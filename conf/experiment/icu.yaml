# @package _global_
# The default rgcn against the tabular models on PhysioNet 2012. Needs cohort.path=FOLDER.
defaults:
  - override /cohort: physionet2012

sweep: ["cohort.set=a,b", "schema=sphn,caresm,sphn_released", "model=rgcn,bag,xgboost,logreg"]
out: results/icu
