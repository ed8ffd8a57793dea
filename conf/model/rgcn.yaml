_target_: cohortkg.models.rgcn.RGCN
