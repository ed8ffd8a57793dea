_target_: cohortkg.models.geometric.GAT
