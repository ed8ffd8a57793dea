_target_: cohortkg.cohort.neurovasc.load_neurovasc
path: ???  # syn_data.csv from github.com/TeamHeKA/neurovasc, or the folder that holds it
table: null  # the name of another table in that folder, such as syn_data_2024-09.csv
