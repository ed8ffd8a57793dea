"""Write a graph in the format that its file's ending names."""

from pathlib import Path

from cohortkg.errors import InputError
from cohortkg.graph.model import Graph
from cohortkg.storage import atomic_path

__all__ = ["write_graph"]


def write_graph(graph: Graph, path: str | Path) -> None:
    path = Path(path)
    if path.suffix not in (".nt", ".nq"):
        raise InputError(f"{path}: the name should end in .nt or .nq.")
    with atomic_path(path) as partial, partial.open("wb") as file:
        file.writelines(graph.lines(with_contexts=path.suffix == ".nq"))
