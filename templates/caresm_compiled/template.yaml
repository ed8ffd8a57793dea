format: 1
description: The caresm layout with one shortcut predicate per feature, which brings values and times to two hops.
extends: caresm
