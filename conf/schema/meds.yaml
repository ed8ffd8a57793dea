template: meds
