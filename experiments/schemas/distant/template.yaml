format: 1
description: A value lies two hops from the patient, and its name five.
