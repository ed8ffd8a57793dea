_target_: cohortkg.models.rgcn.Bag
