"""Turn the tables and their complete cohort file into a dataset."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from cohortkg.cohort.dataset import Dataset, Outcome
from cohortkg.cohort.encounters import ENCOUNTER_TIMES
from cohortkg.cohort.landmark import Duration, before_landmark, check_landmark, log_left_out
from cohortkg.cohort.model import Cohort
from cohortkg.cohort.summaries import Repeated, measurement_of, summarise
from cohortkg.cohort.table.cleaning import Cleaning
from cohortkg.cohort.table.columns import PatientTable, fixed_hours
from cohortkg.cohort.table.events import EventTable
from cohortkg.cohort.table.known import NOT_KNOWN
from cohortkg.cohort.table.observations import Block, Reader, pooled
from cohortkg.cohort.table.patients import (
    check_people,
    entering,
    group_numbers,
    is_numeric_outcome,
    read_follow_up,
    read_outcome,
    row_ids,
)
from cohortkg.cohort.table.set_aside import held_apart, left_out, without_rare_names
from cohortkg.cohort.table.times import Clock, Times, time_unit
from cohortkg.errors import InputError, some_of
from cohortkg.files.decimals import DecimalMarks

__all__ = ["assemble"]

_MAX_FAULTS = 8


def assemble(
    table: PatientTable, events: EventTable | None, *, landmark: Duration | None, repeated: Repeated
) -> Dataset:
    landmark = None if landmark is None else check_landmark(landmark)
    if repeated not in ("summaries", "single"):
        raise InputError(f"cohort.repeated={repeated} should be summaries or single.")
    spec, cleaning = table.spec, Cleaning()
    reader = Reader(_clock(table, events), cleaning)
    check_people(table)
    _note_left_out(table, events, cleaning)
    blocks = _read_all([*_column_readings(table, reader), *_event_readings(table, events, reader)])
    classes = read_outcome(table, reader)
    follow_up = read_follow_up(table, reader, landmark)
    kept, exclusions = entering(table, classes, follow_up, landmark, cleaning)
    blocks = [block[kept[block.patients]] for block in blocks]
    if landmark is not None:
        _refuse_untimed(blocks, landmark)
        total = sum(map(len, blocks))
        blocks = [_known_before(block, landmark, cleaning) for block in blocks]
        log_left_out(landmark, total - sum(map(len, blocks)), total)
    blocks = _observed(blocks, table, cleaning)
    features, observations = pooled(blocks)

    ids = row_ids(table.columns[spec.id] if spec.id else None, observations, kept, classes)
    position = np.cumsum(kept) - 1
    observations["patient"] = pd.Categorical.from_codes(position[observations["patient"]], pd.Index(ids))
    if events and events.spec.encounter:
        observations = observations.join(events.encounters(blocks, reader.clock))
    cohort = Cohort.create(ids, features, observations)
    if landmark is not None:
        cohort = before_landmark(cohort, landmark)
    if repeated == "summaries":
        cohort = summarise(cohort)
    outcome = None
    if classes is not None and spec.outcome is not None:
        by_patient = dict(zip(ids, classes[kept], strict=True))
        is_numeric = is_numeric_outcome(table, spec.outcome)
        order = list(classes.categories) if is_numeric else table.spec_of(spec.outcome).levels
        outcome = Outcome.create(spec.outcome, cohort, by_patient, order)
    order = pd.Index(ids).get_indexer(cohort.patients)
    rows, measured = np.flatnonzero(kept)[order], {measurement_of(f.name) for f in cohort.features}
    return Dataset(
        name=spec.name or table.cells.path.name.split(".")[0] or "table",
        cohort=cohort,
        outcome=outcome,
        exclusions=exclusions,
        cleaning=without_rare_names(cleaning.counts, measured, table, events),
        groups=None if spec.group is None else group_numbers(table.columns[spec.group], kept)[order],
        source_rows=table.cells.rows[rows],
        has_identifiers=spec.id not in (None, spec.group),
        follow_up=follow_up and replace(follow_up, times=follow_up.times[rows]),
        held_apart=held_apart(table, reader.clock, rows),
        left_out=left_out(table, events),
    )


def _clock(table: PatientTable, events: EventTable | None) -> Clock:
    spec = table.spec
    names = [spec.admission, spec.follow_up, *(feature.time for feature in table.features.values())]
    dated = [table.columns[name] for name in dict.fromkeys(names) if name and name in table.columns]
    admission = table.columns[spec.admission] if spec.admission else None
    if events:
        dated += [events.column(role) for role in ("time", *ENCOUNTER_TIMES) if getattr(events.spec, role)]
    return Clock(admission, dated, spec.day_first, DecimalMarks(spec.decimal, "cohort."))


def _column_readings(table: PatientTable, reader: Reader) -> Iterator[Callable[[], Block]]:
    everyone = np.arange(len(table.cells.rows))

    def read(name: str) -> Block:
        spec, hours = table.spec_of(name), fixed_hours(table.spec_of(name).time)
        if spec.time is None or hours is not None:
            times = Times.fixed(np.nan if hours is None else hours, len(everyone))
        else:
            column, own = table.columns[spec.time], table.spec_of(spec.time)
            times = reader.clock.read(column, own, time_unit(column, own) or "hours", everyone)
        units = replace(table.columns[spec.unit_column], name=name) if spec.unit_column else None
        return reader.observe(table.columns[name], spec, everyone, times, units)

    return (partial(read, name) for name in table.features)


def _event_readings(
    table: PatientTable, events: EventTable | None, reader: Reader
) -> Iterator[Callable[[], Block]]:
    if events is not None and table.spec.id is not None:
        patients, times = events.link(table.columns[table.spec.id], reader)
        for name in events.positions:
            if events.spec.features[name].type != "ignore":
                yield partial(events.observe, name, patients, times, reader)


def _read_all(readings: Sequence[Callable[[], Block]]) -> list[Block]:
    """Name the faults of several columns at once, to spare the user a run for each."""
    blocks: list[Block] = []
    faults: dict[str, None] = {}
    for read in readings:
        try:
            blocks.append(read())
        except InputError as error:
            faults[str(error)] = None
            if len(faults) == _MAX_FAULTS:
                break
    if faults:
        raise InputError("\n".join(faults))
    return blocks


def _note_left_out(table: PatientTable, events: EventTable | None, cleaning: Cleaning) -> None:
    for cells in [table.cells, *([events.cells] if events else [])]:
        cleaning.counts.update(cells.cleaning)
    sizes = dict.fromkeys(table.columns, len(table.cells.rows))
    sections = [(table.spec.columns, sizes)]
    if events:
        sections.append((events.spec.features, {name: len(at) for name, at in events.positions.items()}))
    for specs, counts in sections:
        for name, spec in specs.items():
            if spec.why == NOT_KNOWN:
                cleaning.add("feature that is not listed as known at prediction time left out", 1)
            elif spec.type == "ignore" and spec.why:
                cleaning.add(f"{name}: left out, as {spec.why}", counts.get(name, 0))


def _refuse_untimed(blocks: Sequence[Block], landmark: float) -> None:
    """As `before_landmark` would, but with the rows, and with this source's settings as the remedy."""
    places = []
    for block in blocks:
        untimed = np.isnan(block.times.hours)
        if untimed.any() and not block.feature.baseline:
            row = "" if untimed.all() else f" ({block.path}, row {block.rows[untimed][0]})"
            places.append(f"{block.feature.name!r}{row}")
    if places:
        raise InputError(
            f"With a landmark at {landmark:g} hours, values without a time may come from after it: "
            f"{some_of(places, 30)}. Name those known at admission in 'cohort.baseline=[a,b]'. Give the "
            "others a time, or leave them out with 'cohort.exclude=[c]': length of stay and billed diagnoses "
            "are known only at discharge."
        )


def _known_before(block: Block, landmark: float, cleaning: Cleaning) -> Block:
    hours = block.times.hours
    late = hours >= landmark
    # A bare date may be any time until the next midnight.
    undecided = ~late & block.times.whole_day & (hours + 24 > landmark)
    cleaning.add("observation at or after the landmark left out", int(late.sum()))
    cleaning.add("observation on the landmark's day, with no time of day, left out", int(undecided.sum()))
    return block[~(late | undecided)]


def _observed(blocks: Sequence[Block], table: PatientTable, cleaning: Cleaning) -> list[Block]:
    observed = [block for block in blocks if len(block)]
    if not observed:
        raise InputError(f"{table.cells.path} gives no feature with a value. `cohortkg describe` shows why.")
    empty = {block.feature.name for block in blocks} - {block.feature.name for block in observed}
    cleaning.add("feature with no observation in the cohort left out", len(empty))
    if empty:
        cleaning.warn(f"Left out, as no patient of the cohort has an observation: {some_of(sorted(empty))}.")
    return observed
