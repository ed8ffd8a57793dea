# The model and protocol of Jhee et al. (ESWC 2025). For questions of your own, use rgcn.
_target_: cohortkg.reanalysis.published.PublishedRGCN
