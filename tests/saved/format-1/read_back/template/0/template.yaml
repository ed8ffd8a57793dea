format: 1
description: The MEDS ontology. Each observation is one event, and values and codes
  lie two hops from the subject.
verified: MEDS ontology 1.0.2, with its SHACL shapes
patient_node: subject
shapes:
- shapes-0/meds.ttl
