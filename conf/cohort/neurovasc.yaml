_target_: cohortkg.cohort.neurovasc.load_neurovasc
path: ???  # syn_data.csv from github.com/TeamHeKA/neurovasc, or the folder that holds it
