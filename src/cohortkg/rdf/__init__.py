"""A user's own RDF graph as a cohort: flattened for tables and templates, and kept as it is for networks."""

from cohortkg.rdf.own_graph import AsIs, OwnGraph, load_schema
from cohortkg.rdf.source import RDFDataset, load_rdf

__all__ = ["AsIs", "OwnGraph", "RDFDataset", "load_rdf", "load_schema"]
