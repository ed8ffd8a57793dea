"""SPARQL property paths made of sequences and inverses, such as `^ex:subject/ex:period/ex:start`."""

import re

import numpy as np

from cohortkg.graph.model import Graph, Mask
from cohortkg.graph.terms import expand, has_ends
from cohortkg.template.terms import RDF_TYPE

__all__ = ["is_path", "path_triples", "steps_of"]

_STEP = r'\^?(?:<[^<>]*>|[\w.-]*:[^/=<>^"]+|a)'
_PATH = re.compile(rf"(?P<steps>{_STEP}(?:/{_STEP})*)(?:=(?P<value>.+))?")


def is_path(text: str) -> bool:
    """Whether a text is more than one term.

    >>> [is_path(text) for text in ("ex:a/ex:b", "^ex:a", "ex:a=D", "ex:a", "https://example.org/a/b")]
    [True, True, True, False, False]
    """
    return bool(_PATH.fullmatch(text)) and (text[0] == "^" or not re.fullmatch(_STEP, text))


def steps_of(path: str) -> list[str]:
    """The steps of a path, each with its `^`. A slash inside angle brackets divides nothing."""
    return re.findall(r"\^?<[^<>]*>|[^/]+", path)


def path_triples(graph: Graph, path: str) -> Mask:
    """Per triple, whether it is the last step of a path that starts at any node.

    Args:
        path: A predicate, or a path. After it, `=VALUE` keeps the paths that end in that IRI, or in a
            literal of any datatype with that text.
    """
    match = _PATH.fullmatch(path) if is_path(path) else None
    ends, triples = np.ones(len(graph.terms), dtype=bool), np.zeros(len(graph), dtype=bool)
    heads = graph.objects
    for step in steps_of(match["steps"]) if match else [path]:
        name, columns = step.removeprefix("^"), (graph.subjects, graph.objects)
        tails, heads = columns[::-1] if step.startswith("^") else columns
        predicate = RDF_TYPE if name == "a" else expand(name, graph.prefixes)
        triples = graph.has_predicate([predicate]) & ends[tails]
        ends = graph.term_mask(heads[triples])
    if not match or not (value := match["value"]):
        return triples
    term = expand(value if value[0] in '<"' or ":" in value else f'"{value}"', graph.prefixes)
    return triples & has_ends(graph.terms, term)[heads]
