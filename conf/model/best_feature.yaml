_target_: cohortkg.models.single_feature.BestFeature
