defaults:
  - cohort: synthetic
  - schema: sphn
  - time: timestamps
  - ontology: random
  - _self_

output: null  # the file, whose ending names the format; by default graph.nt or graph.nq in OUT/private
outcomes: null  # a CSV file for each patient's outcome, which the graph never holds

checks:
  allow: []  # features or checks whose findings do not stop the build
  outcome_terms: []  # IRIs that give the outcome away, besides those known

out: results/build
