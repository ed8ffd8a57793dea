_target_: cohortkg.models.estimators.RandomForest
trees: 300
leaves: [3, 10]  # least patients in a leaf; chosen on validation patients
