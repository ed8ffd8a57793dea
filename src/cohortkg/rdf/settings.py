"""The cohort file of a graph: how its triples are read, and corrections to the features that they give."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from cohortkg.arguments import listed
from cohortkg.cohort.table import CohortFile, ColumnSpec
from cohortkg.errors import InputError

__all__ = ["Dropped", "GraphCohortFile", "read_settings"]

Dropped = Literal["outcomes", "late"]

_PREAMBLE = """\
# How cohortkg reads a graph. Edit this file, then pass it as cohort.file=FILE.
# Under `columns`, a feature's type is quantity, category, event or ignore. It may also have: name, label,
# group, unit, code, plausible and baseline. Features with one name become one.
# The outcome may have an entry there too, with levels, recode and missing.
"""
_LABEL_KEYS = {"name", "id", "group", "outcome", "follow_up", "follow_up_unit", "all_at_risk", "decimal"}
_LABEL_KEYS |= {"encoding", "separator", "sheet", "first_row", "header"}
_FEATURE_KEYS = {"type", "why", "name", "label", "group", "unit", "code", "plausible", "baseline"}


class GraphCohortFile(CohortFile):
    """Its `columns` are the outcome and the flattened features. `load_rdf` explains the other keys."""

    patient_class: str | None = None
    patient_predicate: str | None = None
    outcome_terms: tuple[str, ...] = ()
    not_outcomes: tuple[str, ...] = ()
    drop: tuple[Dropped, ...] = ()
    codes: tuple[str, ...] = ()
    numbers: tuple[str, ...] = ()
    naming: tuple[str, ...] = ()
    attributes: tuple[str, ...] = ()

    @property
    def of_labels(self) -> CohortFile:
        """The keys that say how the labels file is read."""
        columns = {name: own for name, own in self.columns.items() if name == self.outcome}
        return CohortFile(**self.model_dump(include=_LABEL_KEYS), columns=columns)

    @property
    def features(self) -> dict[str, ColumnSpec]:
        return {name: own for name, own in self.columns.items() if name != self.outcome}

    def to_yaml(self) -> str:
        text = super().to_yaml()
        return _PREAMBLE + text[text.index("\nformat:") + 1 :]


def read_settings(file: str | Path | None, settings: Mapping[str, Any]) -> GraphCohortFile:
    """The cohort file, with the settings that were given in place of its keys."""
    stored = GraphCohortFile.read(file) if file else GraphCohortFile()
    lists = [key for key, field in GraphCohortFile.model_fields.items() if field.default == ()]
    spec = stored.overridden({**settings, **{key: listed(settings.get(key)) or None for key in lists}})
    assert isinstance(spec, GraphCohortFile)
    for_tables = CohortFile.model_fields.keys() - _LABEL_KEYS - {"admission", "known", "columns"}
    unused = sorted(spec.model_dump(exclude_defaults=True).keys() & for_tables)
    for name, column in spec.features.items():
        unused += [
            f"{name}: {key}" for key in column.model_dump(exclude_defaults=True).keys() - _FEATURE_KEYS
        ]
    if unused:
        raise InputError(f"{file or 'cohort'}: `{unused[0]}` applies to tables, not to graphs. Take it out.")
    return spec
