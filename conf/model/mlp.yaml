_target_: cohortkg.models.estimators.MLP
width: 64
penalties: [3, 0.3]  # ridge; chosen on validation patients
epochs: 300
patience: 12  # epochs without a better validation loss
