"""Communities of patients and diseases, and the spectral structure inside each."""

from cohortkg.communities.analysis import Analysis, Part, analyse
from cohortkg.communities.network import Network
from cohortkg.communities.reading import read_edges, read_names

__all__ = ["Analysis", "Network", "Part", "analyse", "read_edges", "read_names"]
