# How cohortkg reads a table. Edit this file, then pass it as cohort.file=FILE.
# A column's type is quantity, category, event or ignore. It may also have: name, label, group, unit,
# code, missing, plausible, time, baseline, levels, recode, codes, system, convert and unit_column.
format: 1
name: table
id: patient_id
outcome: died
all_at_risk: true
other_columns: refuse
columns:
  age: {type: quantity, group: age, baseline: true}
  unit: {type: category, baseline: true, levels: [Cardiac, Medical, Surgical]}
  grade: {type: category, baseline: true, levels: ['1', '2', '3']}
  creatinine (mg/dL): {type: quantity, unit: mg/dL, baseline: true}
  died: {levels: ['0', '1']}
events:
  patient: patient_id
  time: hours
  feature: feature
  value: value
  features:
    ATC:C01CA03: {type: event, group: drug, code: 'ATC:C01CA03'}
    ATC:C01CA04: {type: event, group: drug, code: 'ATC:C01CA04'}
    ATC:N02BE01: {type: event, group: drug, code: 'ATC:N02BE01'}
    lactate: {type: quantity}
