format: 1
description: The CARE-SM-like layout of Jhee et al. (ESWC 2025). Values and codes lie four hops from the patient.
shapes: [caresm.ttl]
