"""Decide which facts of an observation say what was observed, and which only qualify it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from cohortkg.graph import PatientGraph
from cohortkg.graph.grouping import first_of_each, group_ids
from cohortkg.graph.model import Mask, Positions
from cohortkg.graph.observations import Hashes
from cohortkg.graph.terms import matches
from cohortkg.rdf.facts import Facts
from cohortkg.rdf.wording import Role, role_of
from cohortkg.template.parsing import local_name

__all__ = ["Identities", "identify"]


@dataclass(frozen=True, eq=False)
class Identities:
    """Observations have one *identity* if they have the same classes, main code and unit.

    Attributes:
        of_observation: Each observation's identity.
        has_code: Per observation, whether it has a main code, or takes one from its hub.
        terms: The rows of `Facts.table` that hold no number or time, each with its `role`, and whether it is
            the main code (`is_code`), part of the identity (`is_naming`), or the same wherever that identity
            occurs (`is_implied`). The `term` of an identifier or of free text is -1.
        texts: The triples that hold identifiers and free text.
        stems: What to call a term that stands for all of `age_54`, `age_55` and so on.
    """

    of_observation: Positions
    has_code: Mask
    terms: pd.DataFrame
    texts: Positions
    stems: dict[int, str]


def identify(graph: PatientGraph, facts: Facts, naming: Mask, attributes: Mask) -> Identities:
    """The rules need no known vocabulary, and never see an outcome.

    Args:
        naming, attributes: Per triple, whether the user says that it names its observation, or does not.
    """
    table, observations = facts.table, facts.observations
    roots, count = observations["path"].to_numpy(), len(observations)
    terms = table.loc[
        table["value"].isna() & table["hours"].isna(), ["triple", "observation", "path", "term"]
    ]
    owner, path = terms["observation"].to_numpy(), terms["path"].to_numpy()
    numbers = np.bincount(table["observation"], table["value"].notna(), count)
    kinds = group_ids(roots, numbers > 0)
    places = group_ids(kinds[owner], path)
    firsts = first_of_each(places)[0]
    roles = np.array([role_of(facts.paths[path[i]], facts.paths[roots[owner[i]]]) for i in firsts], object)

    # Where most of a path's texts occur in one record only, they are identifiers or notes, not codes.
    is_confined = ~graph.shared[terms["term"]] & (terms["term"] >= 0).to_numpy()
    is_text = (2 * np.bincount(path, is_confined) > np.bincount(path))[path] & (roles != Role.CODE)[places]
    is_text &= ~naming[terms["triple"]] & (terms["term"] >= 0).to_numpy()
    term, stems = _without_values(graph, table, owner, np.where(is_text, -1, terms["term"]))
    terms = terms.assign(term=term, role=roles[places])

    def set_names(rows: Mask) -> Hashes:
        """For each observation, a name for the set of paths and terms in some of its rows."""
        names, own = np.zeros(count, dtype=np.uint64), np.flatnonzero(rows)
        own = own[first_of_each(owner[own], path[own], term[own] + 1)[0]]
        np.add.at(names, owner[own], pd.util.hash_array(path[own] * len(graph.terms) + term[own]))
        return names

    def distinct(*columns: Positions) -> Positions:
        return np.bincount(places[first_of_each(places, *columns)[0]])

    classes, variety = pd.factorize(set_names((roles == Role.CLASS)[places]))[0][owner], distinct(term + 1)
    ranks = _ranks(
        roles,
        variety=variety,
        refines=(distinct(term + 1, classes) == variety) & (variety > distinct(classes)),
        paths=path[firsts],
        is_single=_is_single(kinds, observations["patient"].to_numpy())[kinds[owner[firsts]]],
        numbers=(np.bincount(kinds, numbers) / np.bincount(kinds))[kinds[owner[firsts]]],
    )
    rank = np.where(attributes[terms["triple"]] | (term < 0), -1, ranks[places])
    best = np.full(count, -1)
    np.maximum.at(best, owner, rank)
    is_code = ((rank == best[owner]) & (rank >= 0)) | naming[terms["triple"]]
    is_fixed = (roles == Role.CLASS)[places] | ((roles == Role.UNIT)[places] & (numbers[owner] > 0))
    is_naming = is_code | (is_fixed & ~attributes[terms["triple"]])

    names = set_names(is_naming)
    names = np.where(names == 0, pd.util.hash_array(-1 - 2 * roots - (numbers > 0)), names)
    has_code, parents = np.bincount(owner, is_code, count) > 0, observations["parent"].to_numpy()
    inherits = ~has_code & (parents >= 0) & has_code[parents]
    identity = pd.factorize(names + np.where(inherits, pd.util.hash_array(names[parents]), np.uint64(0)))[0]

    choices = group_ids(identity[owner], path, term + 1)
    holders = np.bincount(choices[first_of_each(choices, owner)[0]])
    is_implied = holders[choices] == np.bincount(identity)[identity[owner]]
    terms = terms.assign(is_code=is_code, is_naming=is_naming, is_implied=is_implied)
    return Identities(identity, has_code | inherits, terms, terms["triple"].to_numpy()[is_text], stems)


def _without_values(
    graph: PatientGraph, table: pd.DataFrame, owner: Positions, term: Positions
) -> tuple[Positions, dict[int, str]]:
    """One term in place of all that repeat their observation's number, as `age_54` does; and its name."""
    values = np.full(table["observation"].max() + 1, np.nan)
    np.fmax.at(values, table["observation"].to_numpy(), table["value"].to_numpy())
    rows = np.flatnonzero(~np.isnan(values[owner]) & (term >= 0))
    distinct = np.flatnonzero(matches(graph, graph.term_mask(term[rows]), r'_-?\d+(\.\d+)?[>"]$'))
    if not len(distinct):
        return term, {}
    parts = pd.DataFrame(
        [text[:-1].rsplit("_", 1) for text in graph.texts(distinct)], distinct, ["stem", "end"]
    )
    rows = rows[np.isin(term[rows], distinct)]
    uses = parts.loc[term[rows]].reset_index(names="term")
    repeats = pd.Series(np.isclose(uses["end"].astype(float), values[owner[rows]], atol=0.5))
    is_repeat = repeats.groupby(uses["stem"]).transform("all").to_numpy(bool)
    uses, term = uses[is_repeat], term.copy()
    term[rows[is_repeat]] = uses.groupby("stem")["term"].transform("min")
    firsts = uses.groupby("stem")["term"].min()
    return term, {int(number): local_name(stem).lstrip('"') for stem, number in firsts.items()}


def _is_single(kinds: Positions, patients: Positions) -> Mask:
    """Per kind of observation, whether no patient has two."""
    return np.bincount(kinds[first_of_each(kinds, patients)[0]]) == np.bincount(kinds)


def _ranks(
    roles: np.ndarray,
    *,
    variety: Positions,
    refines: Mask,
    paths: Positions,
    is_single: Mask,
    numbers: np.ndarray,
) -> Positions:
    """For each path of each kind of observation, its claim to hold the main code; or -1.

    A path that is named like a code or label comes first, then one whose terms subdivide the observations'
    classes (`refines`), and then the one with the most different terms. Without such a name, a node that
    nobody has twice, or that holds several numbers, is a form: its facts are features side by side.
    """
    is_named = (roles == Role.CODE) | (roles == Role.LABEL)
    is_open = ((roles == Role.UNKNOWN) | (roles == Role.CLASS)) & ~is_single & (numbers < 1.5)
    varies = variety > 1
    may_be_code = (varies | (roles == Role.CODE)) & ((is_named & (~is_single | (numbers > 0))) | is_open)
    order = np.lexsort((-paths, roles == Role.CODE, variety, refines & ~is_named, is_named & varies))
    return np.where(may_be_code, np.argsort(order), -1)
