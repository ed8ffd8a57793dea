# A database in the OMOP Common Data Model, 5.3 or 5.4. A code is a concept id, or like SNOMED:74474003.
_target_: cohortkg.cohort.omop.load_omop
path: ???  # a folder with the tables as CSV or Parquet files, or a DuckDB file
index: first_visit  # or codes, with their descendants; hour 0 is a patient's first such record
outcome: null  # death, or codes, with their descendants
landmark: 24  # how long after hour 0 the prediction is made; hours, or such as 30d
lookback: null  # how long before hour 0 records count; null for the whole history
horizon: null  # for classification, how long after the landmark the outcome counts; survival takes horizon=
exclude: []  # codes that never become features
min_patients: 11  # codes that fewer patients have are left out
repeated: summaries  # or single, to keep each observation
encounters: true  # whether visits group the records that refer to them
memory_gb: 2  # for DuckDB, which works on disk beyond it
