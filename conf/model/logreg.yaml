_target_: cohortkg.models.linear.Logistic
penalties: [3000, 1000, 300, 100, 30, 10, 3, 1, 0.3, 0.1, 0.03, 0.01]  # ridge; chosen on validation patients
