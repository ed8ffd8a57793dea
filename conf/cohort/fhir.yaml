# FHIR R4 bundles or a bulk export. A code is written like SNOMED:74474003.
_target_: cohortkg.cohort.fhir.load_fhir
path: ???  # a JSON or NDJSON file, perhaps gzipped, or a folder or archive of them
index: first_visit  # or codes, with their descendants; hour 0 is a patient's first such record
outcome: null  # death, or codes, with their descendants
landmark: 24  # how long after hour 0 the prediction is made; hours, or such as 30d
lookback: null  # how long before hour 0 records count; null for the whole history
horizon: null  # for classification, how long after the landmark the outcome counts; survival takes horizon=
exclude: []  # codes that never become features
hierarchy: []  # OBO, OWL or SKOS files that give descendants; ICD and ATC need none
min_patients: 11  # codes that fewer patients have are left out
repeated: summaries  # or single, to keep each observation
encounters: true  # whether visits group the records that refer to them
memory_gb: 2  # for DuckDB, which works on disk beyond it
