defaults:
  - cohort: table
  - _self_

output: null  # where to save the cohort file, such as cohort.yaml
overwrite: false  # whether to replace a file that is already there
