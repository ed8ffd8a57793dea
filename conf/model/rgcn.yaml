_target_: cohortkg.models.rgcn.RGCN
layers: null  # by default, what reach needs
direction: toward  # or published (object to subject), or both
width: 32
encoder: per_feature  # or shared, which leaves it to the schema to say whose value a number is
levels: 64  # how finely a number's rank is told apart
views: [recent, first, count]  # what a patient hears of a repeated feature, besides its mean
pretraining: 0  # steps of filling in hidden values before any label is seen; try 80, with width 48
learning_rate: 0.01
focus: 0.5  # how much faster the features that are in use learn
dropout: 0.3
averaging: 0.9  # how much of the running average of the weights each step keeps
batch: 8192  # the most patients in one step
steps: 1000
patience: 30  # steps without a better validation loss; five times as many while nothing is learned
device: ${device}
