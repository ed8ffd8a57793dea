# Readmission within 30 days, in the UCI table "Diabetes 130-US hospitals" (Strack et al., 2014).
format: 1
name: diabetes130
id: encounter_id
group: patient_nbr
outcome: readmitted
columns:
  readmitted: {recode: {"<30": "yes", ">30": "no", "NO": "no"}}
  discharge_disposition_id: {type: ignore, why: a patient who died cannot be readmitted}
  admission_type_id: {type: category}
  admission_source_id: {type: category}
  diag_1: {name: diagnosis, group: diagnosis, system: ICD9CM}
  diag_2: {name: diagnosis, group: diagnosis, system: ICD9CM}
  diag_3: {name: diagnosis, group: diagnosis, system: ICD9CM}
  # A drug that was not given is no observation.
  metformin: {group: drug, missing: ["No"]}
  repaglinide: {group: drug, missing: ["No"]}
  nateglinide: {group: drug, missing: ["No"]}
  chlorpropamide: {group: drug, missing: ["No"]}
  glimepiride: {group: drug, missing: ["No"]}
  acetohexamide: {group: drug, missing: ["No"]}
  glipizide: {group: drug, missing: ["No"]}
  glyburide: {group: drug, missing: ["No"]}
  tolbutamide: {group: drug, missing: ["No"]}
  pioglitazone: {group: drug, missing: ["No"]}
  rosiglitazone: {group: drug, missing: ["No"]}
  acarbose: {group: drug, missing: ["No"]}
  miglitol: {group: drug, missing: ["No"]}
  troglitazone: {group: drug, missing: ["No"]}
  tolazamide: {group: drug, missing: ["No"]}
  examide: {group: drug, missing: ["No"]}
  citoglipton: {group: drug, missing: ["No"]}
  insulin: {group: drug, missing: ["No"]}
  glyburide-metformin: {group: drug, missing: ["No"]}
  glipizide-metformin: {group: drug, missing: ["No"]}
  glimepiride-pioglitazone: {group: drug, missing: ["No"]}
  metformin-rosiglitazone: {group: drug, missing: ["No"]}
  metformin-pioglitazone: {group: drug, missing: ["No"]}
