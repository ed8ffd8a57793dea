_target_: cohortkg.models.boosting.XGBoost
