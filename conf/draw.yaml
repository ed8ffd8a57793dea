defaults:
  - cohort: synthetic
  - schema: sphn
  - time: timestamps
  - _self_

patient: null  # an identifier; by default the first
features: null  # features, groups or kinds to draw, such as [age,drug]; by default all
layers: null  # the model's depth, beyond which the graph is shaded; by default, what each schema needs
direction: toward  # how messages travel: toward the patient, published (object to subject) or both
out: results/draw
