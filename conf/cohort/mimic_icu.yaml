# MIMIC-IV: all adults at their first ICU stay, with the features and outcome of `mimic`.
defaults:
  - mimic
  - _self_

name: mimic_icu
start: icu
diagnoses: []
excluded_diagnoses: []
