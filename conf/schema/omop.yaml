template: omop
