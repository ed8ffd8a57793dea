# Your own RDF graph. A term is a whole IRI or a prefixed name; a path is a predicate or such as ex:a/^ex:b.
_target_: cohortkg.rdf.load_rdf
path: ???  # an RDF file, a folder or a list
labels: null  # a table whose first column holds the patients' IRIs
outcome: null  # its column to predict; without labels, the path that states each patient's outcome
patient_class: null  # without labels, who the patients are; with labels, who else is one
patient_predicate: null  # the same, as a predicate that points at them
file: null  # a cohort file, as `cohortkg describe` writes it
name: null  # what results call the cohort; by default the file's name

outcome_terms: []  # terms, quoted codes, paths or PATH=VALUE that give the outcome away, besides those known
not_outcomes: []  # terms that only look as if they did
drop: []  # outcomes, late or both: removed and counted, instead of refused
admission: null  # the path of the admission time, or one instant; by default a patient's first observation
landmark: null  # when the prediction is made: hours after admission, or such as 90min or 365d

known: []  # the features known at prediction time; if any are given, all others are left out
exclude: []  # features to leave out, of the tables and of the triples
baseline: []  # under a landmark: the untimed features that are known at admission
codes: []  # paths whose numbers are codes
numbers: []  # paths whose plain strings are measurements
naming: []  # paths whose terms say what was observed, besides the main code
attributes: []  # paths whose terms only qualify an observation

# The labels file, as for cohort=table.
id: null  # the column of IRIs, if it is not the first
group: null  # the column that the rows of one person or family share; they stay in one fold
follow_up: null  # the column that says when each patient died or left; for a landmark or survival curves
follow_up_unit: null  # such as hours or days, if that column's name does not say
all_at_risk: null  # true in place of follow_up, if nobody died or left before the landmark
missing: []  # outcomes that mean "not recorded", such as [-99,U]
encoding: null
separator: null
sheet: null
