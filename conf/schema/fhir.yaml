template: fhir
