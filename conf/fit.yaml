defaults:
  - cohort: synthetic
  - schema: sphn
  - time: timestamps
  - model: logreg
  - ontology: random
  - _self_

output: results/model  # the folder in which the model is saved

task: classification  # or survival, regression
horizon: null  # the time after the landmark by which the event is predicted, such as 5y
event: []  # the classes that count as the event, if that is not plain
seed: 0
features: null  # features, groups or kinds to keep, such as [age] or [lab,event]; by default all

# These are saved with the model, and `predict` runs them on new patients.
checks:
  allow: []  # features or checks whose findings do not stop the fit
  diagnostic: false  # true if the features are meant to settle the outcome, as findings do a diagnosis
  outcome_terms: []  # predicates, classes or individuals that give the outcome away, besides those known
  shapes: []  # SHACL files of your own
  vocabulary: []  # RDF files whose class hierarchy those shapes rely on

device: auto  # or cpu, cuda; for the graph networks
