"""Open a table, see how it will be read, and load it."""

import logging
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
from pandas.api.types import is_numeric_dtype

from cohortkg.arguments import listed, typed
from cohortkg.cohort.dataset import Dataset
from cohortkg.cohort.landmark import Duration
from cohortkg.cohort.summaries import Repeated, summarise
from cohortkg.cohort.table.assemble import assemble
from cohortkg.cohort.table.cohort_file import CohortFile, ColumnSpec, EventsSpec
from cohortkg.cohort.table.columns import PatientTable, resolve_patients, with_special_groups
from cohortkg.cohort.table.events import EventTable, resolve_events
from cohortkg.cohort.table.input_table import PathOrFrame, read_table
from cohortkg.cohort.table.known import NOT_KNOWN, only_known
from cohortkg.cohort.table.levels import with_levels
from cohortkg.cohort.table.names import is_patient_id
from cohortkg.cohort.table.patients import is_numeric_outcome
from cohortkg.cohort.table.second_file import with_test_set
from cohortkg.cohort.table.visits import as_long, split_visits
from cohortkg.errors import InputError, some_of
from cohortkg.files import Cells
from cohortkg.files.cells import words
from cohortkg.files.header import ROW_NAME

__all__ = ["TableDataset", "TableSource", "cohort_file_text", "from_frame", "load_table", "open_table"]

log = logging.getLogger(__name__)

_EDITS: dict[str, dict[str, object]] = {
    "quantities": {"type": "quantity", "why": None},
    "categories": {"type": "category", "why": None},
    "baseline": {"baseline": True},
    "not_identifiers": {"identifier": False},
    "exclude": {"type": "ignore", "why": None},
}


@dataclass(frozen=True, eq=False, repr=False)
class TableDataset(Dataset):
    """A dataset with the cohort file that reads its table the same way again, and the files it came from."""

    cohort_file: CohortFile = field(default_factory=CohortFile)
    files: tuple[Path, ...] = ()


@dataclass(frozen=True, eq=False, repr=False)
class TableSource:
    """Tables whose types are settled, but whose cells have not yet been checked.

    Attributes:
        missing: The texts that mean "not recorded" in every column, and so in a second table too.
    """

    patients: PatientTable
    events: EventTable | None
    files: tuple[Path, ...] = ()
    missing: Sequence[str] = ()

    @cached_property
    def cohort_file(self) -> CohortFile:
        """Columns and levels are listed, so a new one in a later export is refused and does not slip in."""
        table, columns = self.patients, dict(self.patients.spec.columns)
        for name, spec in table.features.items():
            if spec.type == "category":
                columns[name] = with_levels(table.columns[name], spec)
        if (outcome := table.spec.outcome) and not is_numeric_outcome(table, outcome):
            columns[outcome] = with_levels(table.columns[outcome], table.spec_of(outcome), outcome=True)
        events = self.events.spec if self.events else None
        return table.spec.model_copy(update={"columns": columns, "events": events, "other_columns": "refuse"})

    def known_only(self) -> "TableSource":
        """Without the features that `known` leaves out. The cohort file keeps their types."""
        spec, events = self.patients.spec, self.events
        columns, features = only_known(spec.known, spec.columns, events.spec.features if events else {})
        return self.with_specs(columns, features)

    def with_specs(
        self, columns: Mapping[str, ColumnSpec], features: Mapping[str, ColumnSpec]
    ) -> "TableSource":
        table, events = self.patients, self.events
        spec = table.spec.model_copy(update={"columns": {**table.spec.columns, **columns}})
        if events:
            events = replace(events, spec=events.spec.model_copy(update={"features": features}))
        return replace(self, patients=replace(table, spec=spec), events=events)

    def load(
        self,
        landmark: Duration | None = None,
        repeated: Repeated = "summaries",
        test_path: PathOrFrame | None = None,
        test_events: PathOrFrame | None = None,
        test_prefix: str = "",
    ) -> TableDataset:
        if test_path is None:
            if test_events is not None or test_prefix:
                raise InputError("cohort.test_events and cohort.test_prefix need cohort.test_path=FILE.")
            known = self.known_only()
            dataset = assemble(known.patients, known.events, landmark=landmark, repeated=repeated)
            return TableDataset(**vars(dataset), cohort_file=self.cohort_file, files=self.files)
        if self.events and not self.patients.spec.visit_time and test_events is None:
            raise InputError(
                "The first table has events. Give those of the second in cohort.test_events=FILE."
            )
        # The same columns, in a file whose own layout is found anew.
        changes = {**dict.fromkeys(["separator", "sheet", "first_row"]), "other_columns": "ignore"}
        file = self.known_only().cohort_file.model_copy(update=changes)
        second = open_table(test_path, file=file, events=test_events, missing=self.missing)
        first, test = (source.load(landmark, "single") for source in (self, second))
        joined = replace(
            with_test_set(first, test, self.cohort_file, test_prefix), files=first.files + test.files
        )
        # Summarised together, so that a measurement has summaries in both tables or in neither.
        is_summarised = typed(repeated, Repeated, "cohort.repeated") == "summaries"
        return replace(joined, cohort=summarise(joined.cohort)) if is_summarised else joined


def open_table(
    path: PathOrFrame,
    *,
    file: str | Path | CohortFile | None = None,
    events: PathOrFrame | None = None,
    missing: Sequence[str | int] = (),
    known: Sequence[str] = (),
    **settings: Any,
) -> TableSource:
    """Read the tables and infer what the cohort file leaves open. The arguments are those of `load_table`."""
    lists = {setting: listed(settings.pop(setting, ())) for setting in _EDITS}
    stored = file if isinstance(file, CohortFile) else CohortFile.read(file) if file else CohortFile()
    spec = _without_former_roles(stored, stored.overridden({**settings, "known": listed(known) or None}))
    if events is not None and spec.visit_time:
        raise InputError(
            "cohort.visit_time makes events of the table's own rows. Remove it, or cohort.events."
        )
    if events is None and spec.events is not None and not spec.visit_time:
        raise InputError("The cohort file describes events. Add cohort.events=FILE, or remove that section.")
    edits: dict[str, dict[str, object]] = defaultdict(dict)
    for setting, names in lists.items():
        for name in names:
            edits[name] |= _EDITS[setting]

    markers = [str(marker) for marker in listed(missing)]
    cells, own = read_table(path, spec, "cohort.", "data frame"), spec.events or EventsSpec()
    timed = None if events is None else read_table(events, own, "cohort.events_", "events frame")
    if spec.visit_time:
        cells, timed, spec = split_visits(cells, spec)
    patients = resolve_patients(cells, spec, edits, markers)
    id_given = spec.id is not None
    long = None if timed is None else _open_events(timed, patients, edits, markers, id_given=id_given)
    in_events = {words(name) for name in long.positions} if long else set()
    for setting, names in lists.items():
        for name in names:
            if words(name) not in in_events:
                patients.cells.require(name, f"cohort.{setting}")

    columns, features = with_special_groups(patients.features, long.spec.features if long else {})
    files = [
        Path(name).expanduser().absolute() for name in (path, file, events) if isinstance(name, str | Path)
    ]
    return TableSource(patients, long, tuple(files), markers).with_specs(columns, features)


def load_table(
    path: str | Path | pd.DataFrame,
    *,
    outcome: str | None = None,
    id: str | None = None,
    group: str | None = None,
    known: Sequence[str] = (),
    exclude: Sequence[str] = (),
    categories: Sequence[str] = (),
    quantities: Sequence[str] = (),
    missing: Sequence[str | int] = (),
    baseline: Sequence[str] = (),
    not_identifiers: Sequence[str] = (),
    file: str | Path | CohortFile | None = None,
    events: str | Path | pd.DataFrame | None = None,
    landmark: Duration | None = None,
    repeated: Repeated = "summaries",
    test_path: str | Path | pd.DataFrame | None = None,
    test_events: str | Path | pd.DataFrame | None = None,
    test_prefix: str = "",
    **settings: Any,
) -> TableDataset:
    """Load a table with one row per patient; or per stay, with `group`; or per visit, with `visit_time`.

    Args:
        path: A CSV, TSV, Excel or Parquet file, compressed or not.
        id: By default a column named like `patient_id`, or an unnamed first one. Without either,
            identifiers are made from each row's features.
        group: The column that the rows of one person or family share. It fills `Dataset.groups`, so those
            rows stay in one fold, and it is no feature.
        known: The columns, and features of the events file, that are known at prediction time. If any are
            given, they count as `baseline` and all others are left out.
        exclude: Columns, or features of the events file, to leave out.
        categories: Those whose numbers are codes.
        quantities: Those whose numbers are measurements, although they look like codes, dates or identifiers.
        missing: Texts or numbers that mean "not recorded" in every column, such as -99. A number inside the
            range of a quantity's other values is a measurement, and stays.
        baseline: Those that have no time and are known at admission.
        not_identifiers: Columns that look like record numbers, but identify nobody.
        file: A cohort file. The other arguments take the place of its keys.
        events: A long file of timed observations.
        landmark: Hours after admission, or a duration such as "365d". It needs `follow_up` or `all_at_risk`.
        repeated: Whether repeated measurements become summaries or stay single observations.
        test_path, test_events: A second table and its events, read as the first, as the test set.
        test_prefix: Put before the second table's identifiers, if the two number their patients alike.
        settings: Any other top-level key of a cohort file, such as `encoding` or `follow_up`.
    """
    settings |= {"outcome": outcome, "id": id, "group": group, "known": known, "missing": missing}
    settings |= {"exclude": exclude, "categories": categories, "quantities": quantities, "baseline": baseline}
    source = open_table(path, file=file, events=events, not_identifiers=not_identifiers, **settings)
    _log_types(source.known_only())
    return source.load(landmark, repeated, test_path, test_events, test_prefix)


def from_frame(
    frame: pd.DataFrame, *, outcome: str | None = None, id: str | None = None, **settings: Any
) -> TableDataset:
    """As `load_table`, from a data frame. Numbers of pandas' `category` type are levels.

    >>> frame = pd.DataFrame({"id": ["007", "7"], "age": [61, None], "died": ["no", "yes"]})
    >>> dataset = from_frame(frame, outcome="died", id="id")
    >>> dataset.cohort.patients, dataset.outcome.classes, len(dataset.cohort.observations)
    (('007', '7'), ('no', 'yes'), 1)
    """
    categories = list(listed(settings.pop("categories", ())))
    if settings.get("file") is None:
        categorical = frame.select_dtypes("category").columns
        # Words are categories anyway, unless they are identifiers or free text.
        numbered = [name for name in categorical if is_numeric_dtype(frame[name].cat.categories)]
        categories += [str(name).strip() for name in numbered if not is_patient_id(str(name))]
    return load_table(frame, outcome=outcome, id=id, categories=categories, **{"name": "table", **settings})


def cohort_file_text(dataset: Dataset) -> str | None:
    """The cohort file of a dataset that came from a table. It may quote cells, so keep it private."""
    return dataset.cohort_file.to_yaml() if isinstance(dataset, TableDataset) else None


def _without_former_roles(stored: CohortFile, spec: CohortFile) -> CohortFile:
    """Choosing another outcome must not make a feature of the cohort file's own."""
    columns = dict(spec.columns)
    for role in ("id", "group", "outcome", "follow_up"):
        former, current = getattr(stored, role), getattr(spec, role)
        if former and words(former) != words(current):
            columns[former] = ColumnSpec(type="ignore", why=f"it is the cohort file's {role}")
    return spec.model_copy(update={"columns": columns})


def _open_events(
    cells: Cells,
    patients: PatientTable,
    edits: Mapping[str, Mapping[str, object]],
    missing: Sequence[str],
    *,
    id_given: bool,
) -> EventTable:
    spec = patients.spec
    if spec.id is None or (spec.id == ROW_NAME and not id_given):
        raise InputError("Events are linked to patients by their identifier. Name it with cohort.id=COLUMN.")
    own = spec.events or EventsSpec()
    if own.wide:
        cells, own = as_long(cells, own, spec.id)
    return resolve_events(cells, own, spec.id, edits, missing)


def _log_types(source: TableSource) -> None:
    spec, cells = source.patients.spec, source.patients.cells
    in_events = source.events.spec.features if source.events else {}
    kinds = Counter(
        str(feature.type) for feature in [*source.patients.features.values(), *in_events.values()]
    )
    plurals = {"quantity": "quantities", "category": "categories", "event": "events"}
    counted = [
        f"{kinds[kind]:,} {kind if kinds[kind] == 1 else plural}"
        for kind, plural in plurals.items()
        if kinds[kind]
    ]
    ids = f"ids from {spec.id!r}" if spec.id else "ids made from the features (cohort.id names yours)"
    log.info(
        f"{cells.path.name}: {len(cells.rows):,} rows, {', '.join(counted) or 'no features'}; {ids}. "
        "`cohortkg describe` shows each type."
    )
    left_out = [
        f"{name!r} ({column.why})"
        for name, column in (spec.columns | in_events).items()
        if column.why not in (None, NOT_KNOWN) and name not in source.patients.identifiers
    ]
    if identifiers := some_of(map(repr, source.patients.identifiers)):
        log.warning(f"No feature, as it identifies people: {identifiers}. See cohort.not_identifiers.")
    if left_out:
        log.warning(
            f"Left out: {some_of(left_out, 8)}. To bring a column in, name it in 'cohort.quantities=[a]' "
            "or 'cohort.categories=[a]'. The cohort file can `split` one that holds values such as 120/80."
        )
