defaults:
  - cohort: synthetic
  - schema: sphn
  - time: timestamps
  - ontology: labels
  - _self_

of: []  # only the terms whose label or IRI holds one of these texts; by default all
k: 5  # neighbours of each
whole_ontology: false  # add the terms of ontology.files that the graph does not use
seed: 0
out: results/neighbours
