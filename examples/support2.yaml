# SUPPORT2: 9,105 seriously ill adults in five US hospitals (Knaus et al. 1995).
# The table is support2.csv from https://hbiostat.org/data (Vanderbilt Department of Biostatistics).
format: 1
name: support2
outcome: hospdead
columns:
  age: {unit: a, plausible: [18, 110]}
  sex: {codes: {male: "SNOMED:248153007", female: "SNOMED:248152002"}}
  dzgroup: {group: diagnosis, label: disease group}
  dzclass: {group: diagnosis, label: disease class}
  num.co: {label: number of comorbidities}
  edu: {label: years of education}
  scoma: {group: assessment, label: coma score}
  sps: {group: assessment, label: SUPPORT physiology score}
  aps: {group: assessment, label: APACHE III physiology score}
  hday: {label: hospital day at study entry}
  diabetes: {group: diagnosis}
  dementia: {group: diagnosis}
  ca: {group: diagnosis, label: cancer}
  meanbp: {group: vital, label: mean arterial pressure, unit: "mm[Hg]", code: "LOINC:8478-0"}
  hrt: {group: vital, label: heart rate, unit: /min, code: "LOINC:8867-4"}
  resp: {group: vital, label: respiratory rate, unit: /min, code: "LOINC:9279-1"}
  temp: {group: vital, label: body temperature, unit: Cel, code: "LOINC:8310-5"}
  wblc: {group: lab, label: white cell count, unit: 10*3/uL}
  pafi: {group: lab, label: PaO2/FiO2 ratio}
  alb: {group: lab, label: albumin, unit: g/dL, code: "LOINC:1751-7"}
  bili: {group: lab, label: bilirubin, unit: mg/dL, code: "LOINC:1975-2"}
  crea: {group: lab, label: creatinine, unit: mg/dL, code: "LOINC:2160-0"}
  sod: {group: lab, label: sodium, unit: mmol/L, code: "LOINC:2951-2"}
  ph: {group: lab, label: arterial pH, code: "LOINC:2744-1"}
  glucose: {group: lab, unit: mg/dL, code: "LOINC:2345-7"}
  bun: {group: lab, label: urea nitrogen, unit: mg/dL, code: "LOINC:3094-0"}
  urine: {label: urine output, unit: mL}

  # Known only later in the stay, or after it.
  death: {type: ignore}
  d.time: {type: ignore}
  slos: {type: ignore}
  sfdm2: {type: ignore}
  charges: {type: ignore}
  totcst: {type: ignore}
  totmcst: {type: ignore}
  avtisst: {type: ignore}
  dnr: {type: ignore}
  dnrday: {type: ignore}
  # Prognoses, not measurements.
  surv2m: {type: ignore}
  surv6m: {type: ignore}
  prg2m: {type: ignore}
  prg6m: {type: ignore}
  # From interviews, so a gap says much about the outcome.
  adlp: {type: ignore}
  adls: {type: ignore}
  adlsc: {type: ignore}
