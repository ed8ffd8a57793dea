# Shared nodes start from a language model's vectors of their labels. Needs the `ontology` extra.
_target_: cohortkg.ontology.Labels
model: cambridgeltl/SapBERT-from-PubMedBERT-fulltext  # a name on the Hugging Face Hub, or a folder
pooling: auto  # the model's own if it declares one, otherwise its CLS token; or cls, mean
files: []  # ontologies that label classes and codes
