# The model and protocol of Jhee et al. (ESWC 2025). For questions of your own, use rgcn.
_target_: cohortkg.reanalysis.published.PublishedRGCN
layers: null  # by default, what reach needs; the study had 3
direction: published  # object to subject; or toward, both
vectors: tiny  # the scale of the fixed random vectors; or unit
width: 32
bases: 8
dropout: 0.2
masks: 1  # groups of patients with dropout masks of their own; more are slower, and nearer to the study
learning_rate: 0.001
weight_decay: 0.0005
epochs: 2000  # the one with the best validation accuracy predicts
device: ${device}
