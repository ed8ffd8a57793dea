"""Which triples of a pattern are left out where something is unknown."""

from collections.abc import Collection, Iterable, Sequence

from cohortkg.template.search import shortest_paths
from cohortkg.template.terms import NEEDS, Term, Triple

__all__ = ["without_dangling_nodes", "without_unmet_branches"]


def without_unmet_branches(
    triples: Collection[Triple], unknown: Collection[str], patient: Term, scaffold: Sequence[Triple]
) -> list[Triple]:
    """Leave out each node that `pattern:needs` something unknown, and the nodes that hang only from it."""
    unmet = {t.subject for t in triples if t.predicate == NEEDS and t.object.placeholders & set(unknown)}
    stated = [triple for triple in triples if triple.predicate != NEEDS]
    if not unmet:
        return stated
    linked = shortest_paths(patient, [*scaffold, *stated])
    still_linked = shortest_paths(patient, [*scaffold, *stated], lambda _, step: step.target not in unmet)
    gone = unmet | (linked.keys() - still_linked.keys())
    return [triple for triple in stated if gone.isdisjoint((triple.subject, triple.object))]


def without_dangling_nodes(
    pattern_of: dict[Triple, str], unbound: set[Triple], order: Iterable[Triple]
) -> list[Triple]:
    """The triples that are not `unbound`, less the nested nodes that were there only to hold those.

    A node goes if nothing is left to say of it. A unit's node goes even if fixed terms are left, as in
    `[ a ex:Unit ; ex:code var:unit ]`, unless another pattern links it, as a scaffold like CARE-SM's does.
    """
    kept = [triple for triple in pattern_of if triple not in unbound]
    ordered = {term.renamed("later", "$(observation)") for triple in order for term in triple.terms}
    # A pattern for one code may say what was observed by fixed terms alone, which then have to stay.
    is_named = any(t.subject.is_private and any(term.identifies for term in t.terms) for t in kept)
    emptied = [(t.subject, t) for t in pattern_of if t in unbound and (is_named or "unit" in t.placeholders)]
    while emptied:
        node, cause = emptied.pop()
        links = [triple for triple in kept if triple.object == node]
        said = [triple for triple in kept if triple.subject == node]
        if node.scope == "patient" or node in ordered or len(links) != 1:
            continue
        is_unit = "unit" in cause.placeholders and pattern_of[links[0]] == pattern_of[cause]
        terms = [links[0].predicate, *(term for triple in said for term in triple[1:3])]
        is_encounter = node.scope == "encounter" and links[0].subject.scope == "observation"
        if (is_unit or not said) and not is_encounter and not any(term.placeholders for term in terms):
            kept = [triple for triple in kept if triple not in (*links, *said)]
            emptied.append((links[0].subject, cause))
    return kept
