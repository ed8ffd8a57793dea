format: 1
description: One edge from the patient to each concept observed, typed by its group. Everything is one hop away.
omits: [time, repeats]
