"""A cohort as triples: building them, writing them, and reading the cohort back from them."""

from cohortkg.graph.building import build_batches, build_graph
from cohortkg.graph.export import write_batches, write_graph
from cohortkg.graph.model import Graph
from cohortkg.graph.patient_graph import PatientGraph
from cohortkg.graph.readback import ReadBack, read_back

__all__ = [
    "Graph",
    "PatientGraph",
    "ReadBack",
    "build_batches",
    "build_graph",
    "read_back",
    "write_batches",
    "write_graph",
]
