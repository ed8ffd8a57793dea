format: 1
description: One node per observation, linked to the patient.
# ontology: [my-ontology.ttl]   # terms from its namespace must be defined in it
# shapes: [my-shapes.ttl]       # SHACL for the graph's structure
