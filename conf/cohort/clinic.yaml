# A synthetic outpatient clinic with six planted groups and tests ordered on suspicion.
_target_: cohortkg.cohort.clinic.generate_clinic
patients: 352
seed: 0
# Which biomarkers are measured. `stratify` keeps them out of the graph.
biomarkers: [CRP, ESR, C3, TSH, ferritin, ALP, creatinine]
