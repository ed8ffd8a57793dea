defaults:
  - cohort: clinic
  - _self_

# A column of known classes to score the clusters against; by default the cohort's outcome, if it
# has one. It may have gaps. Neither it nor the outcome enters the graph.
label: null
# Features kept out of the graph and then compared between clusters.
held_out: ${oc.select:cohort.biomarkers,[]}
# For survival curves with cohort.follow_up: the classes of the outcome that are the event. By default,
# of two classes, the one that is not 0, no or alive.
event: []

# mixture, spectral, transe or impute_umap.
method: mixture
# The number of clusters. `auto` chooses from 2 to max_k, without the label.
k: auto
max_k: 10

# Quantities are cut into this many quantiles,
bins: 3
# unless you state where: '+cutoffs.TSH=[0.4,4]'. A value on a cut-off belongs above it.
cutoffs: {}

seed: 0
# How many seeds the stability check and the missingness study use.
seeds: 5
# How many times two thirds of the patients are drawn and clustered again.
resamples: 20
# The false discovery rate for held-out features.
fdr: 0.01

missingness:
  # Shares of the recorded results to hide. [] skips the study.
  rates: [0.2, 0.5]
  # Methods to run beside `method`, on the same masks. transe and impute_umap need extras, and minutes.
  compare: [mixture, spectral]
  # The feature on which MAR depends; by default age, or else the best recorded.
  driver: null
  # A larger cohort is studied on one sample of this size.
  patients: 2000

checks:
  # Features or checks whose findings do not count, such as a column that was taken for an outcome and
  # should enter the graph. The report names them.
  allow: []

out: results/stratify
