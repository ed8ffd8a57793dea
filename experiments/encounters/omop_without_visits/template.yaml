format: 1
description: The omop template, less its visits.
extends: omop
drop: [encounter]
