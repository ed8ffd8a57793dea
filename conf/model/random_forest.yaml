_target_: cohortkg.models.estimators.RandomForest
