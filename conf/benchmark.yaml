defaults:
  - cohort: synthetic
  - schema: sphn
  - time: timestamps
  - model: rgcn
  - ontology: random
  - _self_
  - experiment: null

# What is swept unless the command gives these keys itself.
sweep: ["schema=sphn,caresm", "model=rgcn,bag,xgboost,logreg"]
# For experiments: lists of overrides, each of which is crossed with the sweep.
runs: [[]]

tune: false  # make one run of each model's swept settings, which picks among them on validation patients
seed: 0  # of the models; the folds have their own
features: null  # features, groups or kinds to keep, such as [age] or [lab,event]; by default all
faults: []  # to get the graph wrong on purpose: values_dropped, generic_age_edge, outcome_edge
importance: true  # measure permutation importance
task: classification  # or survival, which needs cohort.follow_up, or regression
horizon: null  # predict the event by this time after the landmark, such as 30d or 5y
event: []  # the classes that count as the event, if that is not plain
subgroups: []  # columns by whose levels the scores are also given, such as [sex,age]
# What runs are compared by; the first is the default. Classification: auc, auprc, accuracy, macro_f1, brier,
# log_loss. Survival: c_index, uno_c, auc, brier. Regression: r2, mae, rmse.
metric: null
margin: null  # the largest difference in that metric that counts as equivalent; by default 0.01
label: null  # what reports call a run

folds:
  _target_: cohortkg.tasks.Folds

checks:
  allow: []  # features or checks whose findings do not stop a run; the report marks such results
  diagnostic: false  # true if the features are meant to settle the outcome, as findings do a diagnosis
  outcome_terms: []  # predicates, classes or individuals that give the outcome away, besides those known
  shapes: []  # SHACL files of your own
  vocabulary: []  # RDF files whose class hierarchy those shapes rely on

device: auto  # or cpu, cuda; for the graph networks
threads: null  # folds that a worker trains at once; by default its share of the cores
out: results/benchmark
