defaults:
  - cohort: synthetic
  - schema: sphn
  - time: timestamps
  - ontology: random
  - _self_

layers: null  # the model's depth; by default, what reach needs
direction: null  # toward the patient by default; or published (object to subject), or both
outcome_terms: []  # predicates, classes, individuals, paths or quoted codes that give the outcome away, besides those known
shapes: []  # SHACL files of your own, or of a standard
vocabulary: []  # RDF files whose class hierarchy those shapes rely on
rules: false  # whether their sh:rule statements add triples before validation

# For a graph in files. Give schema= if cohortkg built it, and otherwise patient_class=.
# With neither, the graph is validated against shapes= alone.
graph: null  # a file, a folder or a list
patient_class: null
landmark: null  # hours after admission, or one instant such as 2024-03-02T08:00:00Z
admission: null  # the predicate or path of the admission time, for a landmark in hours
value_predicates: []  # those whose numbers the model reads; by default the schema's, or all

checks:
  allow: []  # features, predicate paths or checks whose findings do not count
  diagnostic: false  # true if the features are meant to settle the outcome, as findings do a diagnosis

out: results/validate
