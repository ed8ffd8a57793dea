# @package _global_
# Can the models use time? Two cohorts whose only signal is in time, and one that has none there.
sweep: ["schema=sphn,caresm", "model=rgcn,xgboost", "time=none,timestamps,relations"]
runs:
  - [cohort.name=timing, cohort.timing=1.5]
  - [cohort.name=order, cohort.order=1.5]
  - [cohort.name=neither, cohort.values=1.5, cohort.categories=0.7, cohort.presence=0.6]

cohort: {patients: 3000, seed: 1, values: 0, categories: 0, presence: 0, timing: 0, order: 0, rare_codes: 0}
importance: false
out: results/time
