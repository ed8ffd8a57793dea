"""Apply a cohort file's corrections to the features of a flattened graph."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches

import numpy as np
import pandas as pd

from cohortkg.cohort import Code, Feature
from cohortkg.cohort.table import ColumnSpec
from cohortkg.cohort.table.known import NOT_KNOWN
from cohortkg.errors import InputError
from cohortkg.graph.literals import write_values
from cohortkg.rdf.feature_names import Flattened
from cohortkg.rdf.settings import GraphCohortFile

__all__ = ["complete_specs", "corrected", "known_only"]


def complete_specs(
    flat: Flattened, spec: GraphCohortFile, exclude: Sequence[str], baseline: Sequence[str]
) -> dict[str, ColumnSpec]:
    """For every feature, what the settings and the cohort file say, or else what the graph suggests."""
    names = {feature.name for feature in flat.features}
    used = [name for name, own in spec.features.items() if own.type != "ignore"]
    wanted = {"exclude": exclude, "baseline": baseline, "known": spec.known, "file": used}
    for setting, listed in wanted.items():
        for name in listed:
            if name not in names:
                hint = "".join(f" Did you mean {close!r}?" for close in get_close_matches(name, names, 1))
                raise InputError(
                    f"cohort.{setting} names {name!r}, which is no feature of this graph.{hint} "
                    "`cohortkg describe` lists the features."
                )
    ignored = {*exclude, *(name for name, own in spec.features.items() if own.type == "ignore")}
    specs = {}
    for feature in sorted(flat.features, key=lambda feature: feature.name):
        given = spec.features.get(feature.name, ColumnSpec()).model_dump(exclude_defaults=True)
        found = {
            "type": feature.kind,
            "group": None if feature.group == "other" else feature.group,
            "unit": feature.unit,
            "code": feature.code and str(feature.code),
        }
        given |= {"baseline": True} if _is_among(feature.name, baseline) else {}
        given |= {"type": "ignore"} if _is_among(feature.name, ignored) else {}
        specs[feature.name] = ColumnSpec.model_validate(found | given)
    return specs


def known_only(specs: Mapping[str, ColumnSpec], known: Sequence[str]) -> dict[str, ColumnSpec]:
    """If any features are listed as known at prediction time, all others are left out."""
    edits: dict[bool, dict[str, object]] = {
        True: {"baseline": True},
        False: {"type": "ignore", "why": NOT_KNOWN},
    }
    return {
        name: own.model_copy(update=edits[_is_among(name, known)]) if known else own
        for name, own in specs.items()
    }


def corrected(flat: Flattened, specs: Mapping[str, ColumnSpec]) -> Flattened:
    """The rows of a feature that is left out stay, with -1 as their `feature`."""
    rows, features, paths = flat.rows, dict[str, Feature](), dict[str, str]()
    targets, to_category = list[str | None](), []
    for position, feature in enumerate(flat.features):
        own = specs[feature.name]
        if own.type == "ignore" or own.type is None:
            targets.append(None)
            continue
        if own.type != feature.kind:
            if (feature.kind, own.type) != ("quantity", "category"):
                raise InputError(
                    f"The cohort file gives {feature.name!r} the type {own.type}, but the graph makes it a "
                    f"{feature.kind}. Only a quantity can become a category. To read texts as numbers, list "
                    "their predicate under `numbers`."
                )
            to_category.append(position)
        name, code = own.name or feature.name, Code.parse(own.code) if own.code else None
        new = Feature(name, own.type, own.group or "other", own.label or name, own.unit, code)
        new = replace(
            new, level_codes=feature.level_codes, plausible=own.plausible, baseline=bool(own.baseline)
        )
        first = features.setdefault(name, new)
        if (first.kind, first.unit) != (new.kind, new.unit):
            raise InputError(f"The cohort file calls two features {name!r}, but their type or unit differs.")
        paths.setdefault(name, flat.paths[feature.name])
        targets.append(name)
    if to_category:
        is_level, levels = rows["feature"].isin(to_category), rows["category"].astype(object)
        levels[is_level] = write_values(rows["value"][is_level].to_numpy()).to_pylist()
        rows = rows.assign(category=pd.Categorical(levels), value=rows["value"].mask(is_level))
    numbers = pd.Index(list(features), dtype=object).get_indexer(np.array(targets, dtype=object))
    return Flattened(list(features.values()), paths, rows.assign(feature=numbers[rows["feature"]]))


def _is_among(name: str, names: Collection[str]) -> bool:
    """A feature's attributes, such as `lactate: status`, go with it, or they would show that it is there."""
    return name in names or name.rpartition(": ")[0] in names
