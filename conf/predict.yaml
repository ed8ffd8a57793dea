defaults:
  - cohort: table
  - _self_

fitted: ???  # the output= of `fit`, or the out= of `stratify`
output: null  # the CSV file of predictions; by default OUT/private/predictions.csv
explain: null  # a patient, for whom to list the observations that moved the prediction most
event: []  # for clusters, with cohort.outcome and cohort.follow_up: the classes that count as the event

out: results/predict  # for clusters, this also gets the report on their replication
