format: 1
description: HL7 FHIR R5 in RDF, with encounters. Values lie five hops from the patient, and codes up to eight.
verified: the ShEx schemas of FHIR R5
