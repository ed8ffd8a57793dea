# Transductive. A literal is a word like any other, so numbers have no order.
_target_: cohortkg.models.embedded.RDF2Vec
