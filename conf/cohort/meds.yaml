# A dataset in the Medical Event Data Standard, with labels or an index event. Needs the `meds` extra.
_target_: cohortkg.cohort.meds.load_meds
path: ???  # the folder with data/ and metadata/
labels: null  # the task's label file or folder; by default labels/ in that folder
index: null  # instead of labels: first_visit, or starts of codes; hour 0 is a subject's first such event
outcome: null  # with an index: death, or starts of codes
horizon: null  # with an index, for classification: how long after the landmark the outcome counts
landmark: 24  # the time from hour 0 to the prediction; hours, or such as 30d
lookback: null  # hours before hour 0 from which events count; null for the whole history
splits: null  # such as [train,tuning]; null for every subject, of whom held_out never trains a model
exclude: []  # starts of codes to leave out
min_patients: 11  # codes that fewer patients have are left out
repeated: summaries  # or single, to keep each observation
encounters: true  # group events by a column such as visit_id or hadm_id, if there is one
memory_gb: 2  # for DuckDB, which works on disk beyond it
