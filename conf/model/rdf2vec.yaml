# Transductive. A literal is a word like any other, so numbers have no order.
_target_: cohortkg.models.embedded.RDF2Vec
layers: null  # hops of a walk; by default, what reach needs
direction: toward  # walks lead away from the patient; or published (subject to object only), or both
dimensions: 64
walks: 500  # from each patient
epochs: 2
learning_rate: 0.1  # gensim's own 0.025 leaves a patient's vector barely trained
