# A control: random_forest on the features that a query of the graph gives back.
_target_: cohortkg.models.read_back.ReadBackForest
