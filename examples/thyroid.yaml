# Thyroid disease: 9,172 records from the Garvan Institute, Sydney (J. R. Quinlan, 1987).
# The table is thyroid0387.data from the UCI Machine Learning Repository. It has no header.
format: 1
name: thyroid
id: record
outcome: diagnosis
names:
  - age
  - sex
  - on_thyroxine
  - query_on_thyroxine
  - on_antithyroid_medication
  - sick
  - pregnant
  - thyroid_surgery
  - I131_treatment
  - query_hypothyroid
  - query_hyperthyroid
  - lithium
  - goitre
  - tumor
  - hypopituitary
  - psych
  - TSH_measured
  - TSH
  - T3_measured
  - T3
  - TT4_measured
  - TT4
  - T4U_measured
  - T4U
  - FTI_measured
  - FTI
  - TBG_measured
  - TBG
  - referral_source
  - last_field
split:
  last_field: "{diagnosis}[{record}]"
columns:
  age: {unit: a, plausible: [0, 110], missing: [455, 65511, 65512, 65526]}
  TSH: {group: lab, label: thyroid-stimulating hormone}
  T3: {group: lab, label: triiodothyronine}
  TT4: {group: lab, label: total thyroxine}
  T4U: {group: lab, label: thyroxine uptake}
  FTI: {group: lab, label: free thyroxine index}
  TBG: {group: lab, label: thyroxine-binding globulin}
  # Many of the 32 diagnoses are too rare for ten folds, so they are grouped by our own rule:
  # several letters count as the first, and X|Y as the likelier Y.
  diagnosis:
    recode:
      "-": none
      A: hyperthyroid
      AK: hyperthyroid
      B: hyperthyroid
      C: hyperthyroid
      D: hyperthyroid
      E: hypothyroid
      F: hypothyroid
      FK: hypothyroid
      G: hypothyroid
      GI: hypothyroid
      GK: hypothyroid
      GKJ: hypothyroid
      I: binding protein
      J: binding protein
      C|I: binding protein
      K: non-thyroidal illness
      KJ: non-thyroidal illness
      H|K: non-thyroidal illness
      L: replacement therapy
      LJ: replacement therapy
      M: replacement therapy
      MI: replacement therapy
      MK: replacement therapy
      N: replacement therapy
      O: antithyroid treatment
      OI: antithyroid treatment
      P: antithyroid treatment
      Q: antithyroid treatment
      R: discordant or other
      D|R: discordant or other
      S: discordant or other
