# A control: random_forest on the features that a query of the graph gives back.
_target_: cohortkg.models.read_back.ReadBackForest
trees: 300
leaves: [3, 10]  # least patients in a leaf; chosen on validation patients
