_target_: cohortkg.models.geometric.HGT
