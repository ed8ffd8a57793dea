_target_: cohortkg.models.linear.Logistic
