format: 1
description: The tables of the OMOP Common Data Model 5.4, with visits. Values and codes lie two hops from the person.
patient_node: person
