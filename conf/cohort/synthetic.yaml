_target_: cohortkg.cohort.synthetic.generate_stays
patients: 2000
seed: 0
# Sources of signal: log odds of a worse outcome per standard deviation. Zero turns one off.
values: 1.5
categories: 0.7
presence: 0.6
timing: 0.6
order: 0.0
rare_codes: 0.3
encounters: 0.0
visits: null  # past visits of each patient; by default two if `encounters` is set, and otherwise none
codes_per_family: 8  # the more, the rarer each code
name: synthetic  # what results call the cohort
