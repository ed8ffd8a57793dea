"""Verified RDF graphs of patient cohorts, and honest comparisons of the models trained on them."""
