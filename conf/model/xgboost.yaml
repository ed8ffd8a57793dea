_target_: cohortkg.models.boosting.XGBoost
depths: [2, 4, 6]  # the two with the least validation loss are averaged
learning_rate: 0.05  # for up to 4,000 training patients; beyond that it rises, up to fourfold
columns: 0.3  # the share that each tree may use
rounds: 2000
patience: 50  # rounds without a better validation loss
