_target_: cohortkg.models.estimators.MLP
