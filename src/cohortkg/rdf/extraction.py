"""Turn the facts of a graph into the observations of a cohort."""

from collections import Counter
from enum import IntEnum

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cohortkg.graph import PatientGraph
from cohortkg.graph.contents import describes_terms
from cohortkg.graph.grouping import first_of_each, group_ids
from cohortkg.rdf.facts import Facts
from cohortkg.rdf.identities import Identities
from cohortkg.traversal import breadth_first

__all__ = ["Origin", "extract"]

# What a row has where its origin gives it none.
_UNSET = {"path": -1, "term": -1, "value": np.nan}


class Origin(IntEnum):
    """The fact that a row of the flattened graph comes from."""

    NUMBER = 0  # a quantity
    PRESENCE = 1  # an observation without a number, as an event
    ATTRIBUTE = 2  # a term that differs among observations of one identity, as a category
    TIME = 3  # a time other than its observation's first, as an event
    ONWARD = 4  # a shared node that several codes point at, as an event


def extract(graph: PatientGraph, facts: Facts, identities: Identities, counts: Counter[str]) -> pd.DataFrame:
    """A row per observation of the cohort.

    Its columns are the `observation` and `triple` that it comes from, its `origin`, the `path` and `term`
    that tell it from others of that origin and identity (or -1), its `value` and its `hours`.
    """
    table, terms = facts.table, identities.terms
    hours = _hours(facts)
    attributes = terms[~terms["is_naming"] & ~terms["is_implied"]]
    parts = {
        Origin.NUMBER: table.loc[table["value"].notna(), ["observation", "triple", "path", "value"]],
        Origin.PRESENCE: _presences(facts, identities, attributes, hours, counts),
        Origin.ATTRIBUTE: attributes[["observation", "triple", "path", "term"]],
        Origin.TIME: table.loc[
            table["hours"] > hours[table["observation"]], ["observation", "triple", "path", "hours"]
        ],
        Origin.ONWARD: _onward(graph, terms),
    }
    counts["identifier or free text, of which only the presence is kept"] += len(identities.texts)
    counts["link to another patient's record, of which only the presence is kept"] += int(
        (table["term"] < 0).sum()
    )
    counts["link between two observations, such as their order, not flattened"] += facts.peer_links
    columns = ["observation", "triple", "origin", "path", "term", "value", "hours"]
    filled = []
    for origin, part in parts.items():
        unset = {**_UNSET, "origin": int(origin), "hours": hours[part["observation"]]}
        filled.append(part.assign(**{name: unset[name] for name in unset if name not in part})[columns])
    return pd.concat(filled, ignore_index=True)


def _hours(facts: Facts) -> NDArray[np.float64]:
    """Each observation's first time or, if it has none, that of its hub."""
    timed, parents = facts.table.dropna(subset="hours"), facts.observations["parent"].to_numpy()
    first = np.full(len(parents), np.nan)
    np.fmin.at(first, timed["observation"].to_numpy(), timed["hours"].to_numpy())
    untimed = np.flatnonzero(np.isnan(first) & (parents >= 0))
    return np.append(first, np.nan)[breadth_first(parents[untimed], untimed, ~np.isnan(first)).roots]


def _presences(
    facts: Facts, identities: Identities, attributes: pd.DataFrame, hours: np.ndarray, counts: Counter[str]
) -> pd.DataFrame:
    """The observations that neither a number nor an attribute stands for, unless they are mere structure."""
    table, observations, identity = facts.table, facts.observations, identities.of_observation
    patients, sizes = observations["patient"].to_numpy(), np.bincount(identity)

    def has(rows: pd.DataFrame) -> NDArray[np.bool_]:
        return np.bincount(rows["observation"], minlength=len(identity)) > 0

    is_stated = (
        has(table[table["value"].notna()]) | (np.bincount(identity, has(attributes)) == sizes)[identity]
    )
    is_hub = observations["is_hub"].to_numpy() & ~identities.has_code & ~has(table[table["hours"].notna()])
    holders = np.bincount(identity[first_of_each(identity, patients)[0]])
    times = np.bincount(identity[first_of_each(identity, pd.factorize(hours)[0] + 1)[0]])
    is_constant = ((holders == sizes) & (sizes == len(np.unique(patients))) & (times == 1))[identity]
    # A code that everyone has is still an observation, but the patients' own class is not.
    is_direct = observations["entry"].isin(table["triple"]).to_numpy()
    is_constant &= (is_direct | ~identities.has_code) & ~is_stated
    counts["fact that is the same for every patient, not flattened"] += int(is_constant.sum())

    triples, codes = observations["entry"].to_numpy().copy(), identities.terms.query("is_code")
    triples[codes["observation"]] = codes["triple"]
    chosen = np.flatnonzero(~is_stated & ~is_hub & ~is_constant)
    return pd.DataFrame({"observation": chosen, "triple": triples[chosen]})


def _onward(graph: PatientGraph, terms: pd.DataFrame) -> pd.DataFrame:
    """Where some of a path's shared nodes point at one node, as papers do at a topic, a network sees that."""
    is_node = graph.shared & ~graph.is_literal & ~graph.is_class
    stated = np.flatnonzero(is_node[graph.subjects] & is_node[graph.objects] & ~describes_terms(graph))
    links = pd.DataFrame({"node": graph.subjects[stated], "term": graph.objects[stated], "triple": stated})
    uses = terms.loc[terms["term"] >= 0, ["observation", "path", "term"]].rename(columns={"term": "node"})
    uses = uses[graph.term_mask(graph.subjects[stated])[uses["node"]]]
    nodes = uses[["path", "node"]].drop_duplicates()
    links = nodes.merge(links)
    targets = group_ids(*(column.to_numpy() for column in (links["path"], links["term"])))
    sources = np.bincount(targets[first_of_each(targets, links["node"].to_numpy())[0]])[targets]
    links = links[(sources > 1) & (sources < links["path"].map(nodes["path"].value_counts()))]
    links = links.drop_duplicates(["path", "node", "term"])
    return uses.merge(links)[["observation", "triple", "path", "term"]]
