# MIMIC-IV: adults at their first admission with non-traumatic subarachnoid haemorrhage.
_target_: cohortkg.cohort.mimic.load_mimic
path: ???  # the folder that holds hosp/ and icu/
name: mimic  # what results call this cohort
landmark: 24  # hours after the start; the study also uses 48 and 72
start: hospital  # or icu: count from the admission's first ICU stay, and require one
lookback: 24  # hours before the start from which observations count
repeated: summaries  # or single, to keep each measurement
encounters: true  # group observations by the stays in care units, if hosp/transfers is there
memory_gb: 2  # for DuckDB, which works on disk beyond it
youngest: 18  # years at admission
diagnoses: ['ICD9:430', 'ICD10:I60']  # starts of billed codes; [] for any admission
excluded_diagnoses: ['ICD9:852.0', 'ICD9:852.1', 'ICD10:S06.6']  # in that same admission

# Discharge locations per class. A death in hospital always counts as DIED.
outcomes:
  home: [HOME, HOME HEALTH CARE, ASSISTED LIVING]
  rehabilitation:
    - REHAB
    - SKILLED NURSING FACILITY
    - CHRONIC/LONG TERM ACUTE CARE
    - ACUTE HOSPITAL
    - PSYCH FACILITY
    - HEALTHCARE FACILITY
    - OTHER FACILITY
  death: [DIED, HOSPICE]

# Values are kept if they are `above`, `below` and `at_most` the bounds given.
measurements:
  gcs_eye:
    label: GCS eye opening
    group: assessment
    unit: '{score}'
    code: LOINC:9267-6
    chart_items: [220739]
    above: 0
    at_most: 4
  gcs_verbal:
    label: GCS verbal response
    group: assessment
    unit: '{score}'
    code: LOINC:9270-0
    chart_items: [223900]
    above: 0
    at_most: 5
    untestable: No Response-ETT  # intubated: an event, not a score of 1
  gcs_motor:
    label: GCS motor response
    group: assessment
    unit: '{score}'
    code: LOINC:9268-4
    chart_items: [223901]
    above: 0
    at_most: 6
  heart_rate:
    label: Heart rate
    group: vital
    unit: '{beats}/min'
    code: LOINC:8867-4
    chart_items: [220045]
    above: 0
    below: 300
  systolic_pressure:
    label: Systolic pressure
    group: vital
    unit: mm[Hg]
    code: LOINC:8480-6
    chart_items: [220050, 225309, 220179]
    above: 0
    below: 400
  diastolic_pressure:
    label: Diastolic pressure
    group: vital
    unit: mm[Hg]
    code: LOINC:8462-4
    chart_items: [220051, 225310, 220180]
    above: 0
    below: 300
  mean_pressure:
    label: Mean arterial pressure
    group: vital
    unit: mm[Hg]
    code: LOINC:8478-0
    chart_items: [220052, 225312, 220181]
    above: 0
    below: 300
  respiratory_rate:
    label: Respiratory rate
    group: vital
    unit: '{breaths}/min'
    code: LOINC:9279-1
    chart_items: [220210, 224690]
    above: 0
    below: 70
  spo2:
    label: Oxygen saturation
    group: vital
    unit: '%'
    code: LOINC:59408-5
    chart_items: [220277]
    above: 0
    at_most: 100
  temperature:
    label: Temperature
    group: vital
    unit: Cel
    code: LOINC:8310-5
    chart_items: [223762]
    fahrenheit_items: [223761]
    above: 10
    below: 50
  sodium:
    label: Sodium
    group: lab
    unit: meq/L
    code: LOINC:2951-2
    lab_items: [50983]
    above: 0
  potassium:
    label: Potassium
    group: lab
    unit: meq/L
    code: LOINC:2823-3
    lab_items: [50971]
    above: 0
  glucose:
    label: Glucose
    group: lab
    unit: mg/dL
    code: LOINC:2345-7
    lab_items: [50931]
    above: 0
  creatinine:
    label: Creatinine
    group: lab
    unit: mg/dL
    code: LOINC:2160-0
    lab_items: [50912]
    above: 0
  haemoglobin:
    label: Haemoglobin
    group: lab
    unit: g/dL
    code: LOINC:718-7
    lab_items: [51222]
    above: 0
  platelets:
    label: Platelets
    group: lab
    unit: 10*3/uL
    code: LOINC:777-3
    lab_items: [51265]
    above: 0
  white_cells:
    label: White cells
    group: lab
    unit: 10*3/uL
    code: LOINC:6690-2
    lab_items: [51301]
    above: 0
  lactate:
    label: Lactate
    group: lab
    unit: mmol/L
    code: LOINC:32693-4
    lab_items: [50813]
    above: 0

# Each is an event at the first time that any of its sources shows it.
treatments:
  nimodipine:
    label: Nimodipine
    group: drug
    code: ATC:C08CA06
    drugs: [nimodipine]
  paracetamol:
    label: Paracetamol
    group: drug
    code: ATC:N02BE01
    drugs: [acetaminophen]
    input_items: [228315]
  norepinephrine:
    label: Norepinephrine
    group: drug
    code: ATC:C01CA03
    drugs: [norepinephrine]
    input_items: [221906]
  milrinone:
    label: Milrinone
    group: drug
    code: ATC:C01CE02
    drugs: [milrinone]
    input_items: [221986]
  morphine:
    label: Morphine
    group: drug
    code: ATC:N02AA01
    drugs: [morphine]
    input_items: [225154]
  ventricular_drain:
    label: External ventricular drain
    code: ICD10PCS:009630Z
    procedure_items: [226475, 225456, 229519, 229520]
    output_items: [226606, 226607]
    icd_procedures: ['ICD9:0221', 'ICD10:009600Z', 'ICD10:009630Z', 'ICD10:009640Z']
  angioplasty:
    label: Intracranial angioplasty
    code: ICD10PCS:037G3ZZ
    icd_procedures: ['ICD9:0062', 'ICD10:037G3ZZ', 'ICD10:037G3DZ']
  intubation:
    label: Intubation or invasive ventilation
    code: ICD10PCS:0BH17EZ
    procedure_items: [224385, 225792]  # most intubated patients have only the second, ventilation
    # Not the billed codes for ventilation: they depend on how long it went on.
    icd_procedures: ['ICD9:9604', 'ICD10:0BH17EZ', 'ICD10:0BH18EZ']
