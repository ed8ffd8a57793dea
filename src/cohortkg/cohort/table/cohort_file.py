"""The cohort file: what each column of a table means. It is inferred, saved, edited and read again."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import yaml
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    FiniteFloat,
    PositiveInt,
    ValidationError,
    field_validator,
)

from cohortkg.cohort.features import GROUPS, Code, check_group
from cohortkg.errors import InputError

__all__ = ["FORMAT", "CohortFile", "ColumnSpec", "EventsSpec", "FileFormat", "TimeUnit"]

FORMAT = 1
MAX_FILE_BYTES = 2**24
TimeUnit = Literal["seconds", "minutes", "hours", "days", "weeks", "months", "years"]

_PREAMBLE = """\
# How cohortkg reads a table. Edit this file, then pass it as cohort.file=FILE.
# A column's type is quantity, category, event or ignore. It may also have: name, label, group, unit,
# code, missing, plausible, time, baseline, levels, recode, codes, system, convert and unit_column.
"""


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)


class ColumnSpec(_Strict):
    """One column, or one feature of the events file. What is left out is inferred.

    Attributes:
        why: The reason that a column is ignored.
        identifier: Whether the column identifies people, where its values would mislead the inference.
        name: The feature's name, if not the column's. Columns with one name are one feature.
        missing: Texts that mean "not recorded", besides the usual ones.
        time: Hours since admission, or the column that gives each patient's time.
        levels: All the levels that a category may have; for the outcome, also their order.
        recode: Texts to replace before anything else is done.
        codes: A terminology code for each level.
        system: The terminology, if the levels are themselves its codes, such as ICD9CM.
        convert: For each other unit, the factor to `unit`, or a factor and then an offset.
    """

    type: Literal["quantity", "category", "event", "ignore"] | None = None
    why: str | None = None
    identifier: bool | None = None
    name: str | None = None
    label: str | None = None
    group: str | None = None
    unit: str | None = None
    unit_column: str | None = None
    convert: dict[str, FiniteFloat | tuple[FiniteFloat, FiniteFloat]] = {}
    code: str | None = None
    missing: tuple[str, ...] = ()
    plausible: tuple[FiniteFloat, FiniteFloat] | None = None
    time: str | None = None
    baseline: bool | None = None
    levels: tuple[str, ...] | None = None
    recode: dict[str, str] = {}
    codes: dict[str, str] = {}
    system: str | None = None

    @field_validator("code", "codes")
    @classmethod
    def _are_codes(cls, given: str | dict[str, str] | None) -> str | dict[str, str] | None:
        try:
            for text in given.values() if isinstance(given, dict) else filter(None, [given]):
                Code.parse(text)
        except InputError as error:
            raise ValueError(str(error).rstrip(".")) from error
        return given

    @field_validator("plausible")
    @classmethod
    def _ascends(cls, given: tuple[float, float] | None) -> tuple[float, float] | None:
        if given and given[0] > given[1]:
            raise ValueError("The lowest value comes first")
        return given


class FileFormat(_Strict):
    """Where a table lies in its file, and what its columns are called.

    Attributes:
        names: The columns of a file that has no header.
        split: Columns that hold several things, such as `pressure: "{systolic}/{diastolic}"`.
    """

    encoding: str | None = None
    separator: str | None = None
    sheet: str | None = None
    first_row: PositiveInt | None = None
    header: bool | None = None
    names: tuple[str, ...] | None = None
    split: dict[str, str] = {}


class EventsSpec(FileFormat):
    """The long file: which of its columns is which, and what its features mean.

    Attributes:
        wide: Whether it has a column per feature, in place of `feature` and `value`.
    """

    wide: bool = False
    patient: str | None = None
    time: str | None = None
    time_unit: TimeUnit | None = None
    feature: str | None = None
    value: str | None = None
    unit: str | None = None
    encounter: str | None = None
    encounter_start: str | None = None
    encounter_end: str | None = None
    unused: tuple[str, ...] = ()
    features: dict[str, ColumnSpec] = {}


class CohortFile(FileFormat):
    """A whole cohort file. docs/tables.md explains each key."""

    name: str | None = None
    id: str | None = None
    group: str | None = None
    outcome: str | None = None
    known: tuple[str, ...] = ()
    admission: str | None = None
    visit_time: str | None = None
    follow_up: str | None = None
    follow_up_unit: TimeUnit | None = None
    all_at_risk: bool = False
    decimal: Literal[".", ","] | None = None
    day_first: bool | None = None
    other_columns: Literal["infer", "ignore", "refuse"] = "infer"
    feature_groups: tuple[Annotated[str, AfterValidator(check_group)], ...] = ()
    columns: dict[str, ColumnSpec] = {}
    events: EventsSpec | None = None

    @classmethod
    def read(cls, path: str | Path) -> "CohortFile":
        path = Path(path).expanduser()
        try:
            if path.stat().st_size > MAX_FILE_BYTES:
                raise InputError(f"{path} is over {MAX_FILE_BYTES:,} bytes. Is it the cohort file?")
            with path.open("rb") as stream:
                content = yaml.load(stream, _TextLoader)
        except OSError as error:
            raise InputError(f"Cannot read the cohort file {path}: {error.strerror}.") from error
        except (yaml.YAMLError, RecursionError) as error:
            raise InputError(f"{path} is not valid YAML in UTF-8: {' '.join(str(error).split())}") from error
        if not isinstance(content, dict) or "format" not in content:
            raise InputError(
                f"{path} should have the line 'format: {FORMAT}'. `cohortkg describe` writes one."
            )
        if content.pop("format") != str(FORMAT):
            raise InputError(
                f"{path} is in a format other than {FORMAT}, the one known here. Upgrade cohortkg."
            )
        return cls._checked(content, f"{path}: ")

    def overridden(self, settings: Mapping[str, Any]) -> "CohortFile":
        """With settings in place of the file's keys. `events_time` is `time` under `events`."""
        content = self.model_dump(exclude_defaults=True)
        for key, value in settings.items():
            if value is not None and key.startswith("events_"):
                content.setdefault("events", {})[key.removeprefix("events_")] = value
            elif value is not None:
                content[key] = value
        return self._checked(content, "cohort.")

    def to_yaml(self) -> str:
        content = {"format": FORMAT, **self.model_dump(mode="json", exclude_defaults=True)}
        for section, key in ((content, "columns"), (content.get("events", {}), "features")):
            if key in section:
                section[key] = {name: _OneLine(spec) for name, spec in section[key].items()}
        return _PREAMBLE + yaml.dump(content, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=110)

    @classmethod
    def _checked(cls, content: Mapping[str, Any], place: str) -> "CohortFile":
        try:
            file = cls.model_validate(content)
        except ValidationError as error:
            problem = error.errors()[0]
            key = ".".join(map(str, problem["loc"]))
            if problem["type"] == "extra_forbidden":
                raise InputError(f"{place}{key} is not a known key. docs/tables.md lists them.") from error
            reason = problem["msg"].removeprefix("Value error, ").replace("Input should", "It should")
            raise InputError(f"{place}{key} is not accepted. {reason}.") from error
        groups = (*GROUPS, *file.feature_groups)
        sections = {"columns": file.columns, "events.features": file.events.features if file.events else {}}
        for section, specs in sections.items():
            for name, spec in specs.items():
                if spec.group not in (None, *groups):
                    raise InputError(
                        f"{place}{section}.{name}.group is not accepted. It should be one of "
                        f"{', '.join(groups)}, or be listed under `feature_groups`."
                    )
        return file


class _TextLoader(yaml.BaseLoader):
    """Leaves scalars as text: YAML would make False of `no`, and 79 of `0117`."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        mapping = super().construct_mapping(node, deep)
        seen = set()
        for key, value in node.value:
            if key.value in seen:
                raise yaml.MarkedYAMLError(
                    problem=f"{key.value!r} is there twice", problem_mark=key.start_mark
                )
            seen.add(key.value)
            if isinstance(value, yaml.ScalarNode) and not value.style and value.value in ("", "~", "null"):
                del mapping[key.value]
        return mapping


class _OneLine(dict[str, Any]):
    pass


class _Dumper(yaml.SafeDumper):
    pass


_Dumper.add_representer(
    _OneLine, lambda dumper, spec: dumper.represent_mapping("tag:yaml.org,2002:map", spec, flow_style=True)
)
