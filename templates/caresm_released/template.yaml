format: 1
description: CARE-SM as released, with one named graph per record. Values lie four hops from the person, codes up to five.
verified: CARE-SM 1.1.0, with its validation query
patient_node: person
shapes: [caresm_released.ttl]
