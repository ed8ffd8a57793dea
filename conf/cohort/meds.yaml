# A dataset in the Medical Event Data Standard, with the labels of one task. Needs the `meds` extra.
_target_: cohortkg.cohort.meds.load_meds
path: ???  # the folder with data/ and metadata/
labels: null  # the task's label file or folder; by default labels/ in that folder
landmark: 24  # hour 0 is this long before each subject's prediction time; hours, or such as 30d
lookback: null  # hours before hour 0 from which events count; null for the whole history
splits: null  # such as [train,tuning]; null for every subject
exclude: []  # starts of codes to leave out
min_patients: 11  # codes that fewer patients have are left out
repeated: summaries  # or single, to keep each observation
memory_gb: 2  # for DuckDB, which works on disk beyond it
