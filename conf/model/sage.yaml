_target_: cohortkg.models.geometric.SAGE
