format: 1
description: The SPHN RDF schema as released. Events point to the subject, and values lie three to five hops away.
verified: SPHN 2024.2, with its official SHACL shapes
# The shapes warn unless an instance's IRI holds the name of its class, so blank nodes are named after theirs.
instances: https://biomedit.ch/rdf/sphn-resource/cohortkg-$(node)-$(id)
patient_node: SubjectPseudoIdentifier
shapes: [sphn_released.ttl]
