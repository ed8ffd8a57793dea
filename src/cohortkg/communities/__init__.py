"""Communities of patients and diseases, and the spectral structure inside each."""

from cohortkg.communities.analysis import Analysis, Community, analyse
from cohortkg.communities.edge_files import read_edges, read_names
from cohortkg.communities.network import Network

__all__ = ["Analysis", "Community", "Network", "analyse", "read_edges", "read_names"]
