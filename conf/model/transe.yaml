# Transductive. A literal is a node like any other, so numbers have no order.
_target_: cohortkg.models.embedded.TransE
