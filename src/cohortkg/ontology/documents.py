"""The sentences that OWL2Vec* makes of a projected ontology."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from urllib.parse import unquote

from cohortkg.errors import InputError
from cohortkg.ontology.nodes import words_of
from cohortkg.ontology.projection import ANNOTATIONS, LABEL, Projection
from cohortkg.template.parsing import local_name

__all__ = ["MAX_WALKS", "Sentence", "labels_of", "sentences_of", "walks_of"]

MAX_WALKS = 2_000_000

Sentence = tuple[str, ...]
Onward = Mapping[str, Sequence[tuple[str, str]]]


def walks_of(projection: Projection, depth: int) -> list[Sentence]:
    """Every walk along outgoing edges, once. `depth` counts the tokens after the first, predicates too."""
    onward = defaultdict(list)
    for subject, predicate, target in sorted(projection.edges):
        onward[subject].append((predicate, target))
    steps = dict(onward)
    predicates = {node: sorted({predicate for predicate, _ in edges}) for node, edges in steps.items()}
    _refuse_too_many(steps, predicates, depth)

    def walks(path: Sentence) -> Iterator[Sentence]:
        left = depth + 1 - len(path)
        if left == 0 or path[-1] not in steps:
            yield path
        elif left == 1:
            yield from ((*path, predicate) for predicate in predicates[path[-1]])
        else:
            for step in steps[path[-1]]:
                yield from walks((*path, *step))

    return [walk for seed in steps for walk in walks((seed,))]


def labels_of(projection: Projection) -> dict[str, str]:
    """One label per entity: of several, the first in the alphabet."""
    labelled = sorted((s, text[1:]) for s, predicate, text in projection.edges if predicate == LABEL)
    return dict(reversed(labelled))


def sentences_of(projection: Projection, depth: int) -> list[Sentence]:
    """The structure document, of IRIs, and the lexical one, of words. Their order is always the same."""
    labels = labels_of(projection)

    @cache
    def words(token: str) -> list[str]:
        return words_of(
            token[1:] if token.startswith('"') else labels.get(token) or unquote(local_name(token))
        )

    structure = [*walks_of(projection, depth), *sorted(projection.axioms)]
    annotations = sorted((s, text) for s, name, text in projection.edges if name in ANNOTATIONS - {LABEL})
    lexical = (
        tuple(word for token in tokens for word in words(token)) for tokens in (*structure, *annotations)
    )
    return [*structure, *lexical]


def _refuse_too_many(steps: Onward, predicates: Mapping[str, Sequence[str]], depth: int) -> None:
    """Count the walks before listing any."""
    counts = Counter({node: len(names) if depth % 2 else 1 for node, names in predicates.items()})
    for _ in range(depth // 2):
        counts = Counter({node: sum(counts[end] or 1 for _, end in edges) for node, edges in steps.items()})
    if counts.total() > MAX_WALKS:
        raise InputError(
            f"OWL2Vec* would list {counts.total():,} walks, and takes at most {MAX_WALKS:,}. Lower "
            "ontology.depth, or give in ontology.files only the part of the ontology that you use."
        )
