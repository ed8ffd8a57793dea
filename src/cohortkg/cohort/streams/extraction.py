"""Turn the records that were known before the landmark into features and observations."""

import logging
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import cast

import numpy as np
import pandas as pd

from cohortkg.cohort.clinical import AGE, RARE, REPEATS, SEX, landmark_cohort
from cohortkg.cohort.dataset import Dataset, FollowUp, Outcome
from cohortkg.cohort.features import GROUPS, Feature, Group
from cohortkg.cohort.landmark import log_left_out
from cohortkg.cohort.model import MILLISECONDS_PER_HOUR
from cohortkg.cohort.streams.definition import CohortDefinition
from cohortkg.cohort.streams.selection import Selection, middle_of
from cohortkg.cohort.streams.stream import Description, EventStream

__all__ = ["Extract", "extract"]

log = logging.getLogger(__name__)

_YEAR = pd.Timedelta(days=365.25)
_LATE = "records from after the landmark"
_UNDATED = "records without a date"

# Without `least`, a time in the last half millisecond would be rounded onto the landmark.
_PLACED = """
CREATE MACRO hours_between(start, moment) AS
    if(moment IS NULL, NULL, least((epoch_us(moment) - epoch_us(start)) / 3.6e9, {latest!r}));
CREATE VIEW placed AS
SELECT patient, code, alias, kind, value, note, origin, place, {encounter} AS encounter,
    if(value IS NULL, '', coalesce(unit, '')) AS unit, if(value IS NULL, coalesce(answer, ''), '') AS answer,
    hours_between(start, time) AS hours, if(ended < cutoff, hours_between(start, ended), NULL) AS end_hours,
    CASE
        WHEN patient IS NULL THEN 'records of patients outside the cohort'
        WHEN known IS NULL THEN '{undated}'
        WHEN time >= cutoff THEN '{late}'
        WHEN known >= cutoff THEN 'records that may have been made only after the landmark'
        WHEN time < earliest THEN 'records from before the lookback'
        WHEN {excluded} THEN 'records with an excluded code'
        WHEN events.answer IN (FROM outcome_keys) THEN 'records whose answer is the outcome'
    END AS left_out, known < cutoff AND time < cutoff AS is_known
FROM events LEFT JOIN chosen USING (person)
"""
_STEPS = """
SELECT left_out, if(left_out IS NULL, note, NULL), count(*),
    min({'origin': origin, 'place': place}) FILTER (left_out = $undated)
FROM placed GROUP BY ALL
"""
_KNOWN = """
CREATE TABLE known AS
SELECT * EXCLUDE (note, left_out, is_known, end_hours), value IS NOT NULL AS is_quantity
FROM placed WHERE left_out IS NULL
"""
# A variant is a code with one unit, with one answer, or with no result at all.
_VARIANTS = """
SELECT code, is_quantity, unit, answer, min(alias) AS alias, min(kind) AS kind, count(*) AS records,
    count(DISTINCT patient) AS patients, count(hours) < count(*) AS is_static
FROM known GROUP BY code, is_quantity, unit, answer ORDER BY code, is_quantity, records DESC, unit, answer
"""
_FIRST_PLACE = """
SELECT origin || ' ' || coalesce(place::VARCHAR, '') FROM known WHERE code = ? AND unit = ? AND is_quantity
ORDER BY origin, place LIMIT 1
"""
# A source may assign records to a visit in hindsight, so only a visit that had begun has a start and groups
# any. The visits are numbered here, as their identifiers may be long texts.
_VISITS = """
CREATE TABLE visits AS
SELECT patient, encounter, min(hours) FILTER (is_known) AS encounter_start,
    max(end_hours) FILTER (is_known AND end_hours >= hours) AS encounter_end,
    row_number() OVER (PARTITION BY patient ORDER BY encounter_start, encounter_end, encounter) AS number,
    bool_or(end_hours < hours) AS is_reversed, min({'origin': origin, 'place': place}) AS first
FROM placed SEMI JOIN (SELECT DISTINCT patient, encounter FROM known) USING (patient, encounter)
WHERE kind = 'visit' GROUP BY patient, encounter
"""
_VISIT_FAULTS = {
    "records of a visit that the source lacks: read without it": """
        SELECT count(*), min({'origin': origin, 'place': place})
        FROM known ANTI JOIN visits USING (patient, encounter) WHERE encounter IS NOT NULL""",
    "visits that end before they start: read without the end": """
        SELECT count(*), min(first) FROM visits WHERE is_reversed""",
}
# Where only an event's first time will be kept, its repeats never leave the database.
_OBSERVATIONS = """
WITH kept AS NOT MATERIALIZED (
    FROM known JOIN variants USING (code, is_quantity, unit, answer)
    LEFT JOIN (FROM visits WHERE encounter_start IS NOT NULL) USING (patient, encounter)
), observed AS (
    SELECT patient, feature, level, hours, value, number FROM kept WHERE NOT first_only
    UNION ALL
    SELECT patient, feature, level, min(hours), NULL, arg_min_null(number, (hours, number))
    FROM kept WHERE first_only GROUP BY patient, feature, level, hours IS NULL
)
SELECT patient, feature, level, hours, value, number::DOUBLE AS encounter, encounter_start, encounter_end
FROM observed LEFT JOIN visits USING (patient, number)
"""


@dataclass(frozen=True, eq=False)
class Extract:
    """All that is needed of the database, which is closed before `dataset` needs its own memory."""

    name: str
    definition: CohortDefinition
    selection: Selection
    features: list[Feature]
    observations: pd.DataFrame
    cleaning: Mapping[str, int]
    left_out: Mapping[str, str]

    def dataset(self) -> Dataset:
        rows, name, definition = self.selection.rows, self.selection.outcome, self.definition
        cohort = landmark_cohort(
            rows["id"], self.features, self.observations, definition.landmark, definition.repeated
        )
        rows, outcome, follow_up = rows.set_index("id").loc[list(cohort.patients)], None, None
        if name is not None:
            outcome = Outcome.create(name, cohort, rows["label"].to_dict(), self.selection.classes)
        if "follow_up" in rows:
            follow_up = FollowUp("follow-up", rows["follow_up"].to_numpy(float), is_open_ended=True)
        return Dataset(
            self.name,
            cohort,
            outcome,
            self.selection.exclusions,
            self.cleaning,
            follow_up=follow_up,
            left_out=self.left_out,
            start=self.selection.start,
        )


def extract(stream: EventStream, definition: CohortDefinition, selection: Selection) -> Extract:
    """A code with numbers becomes a quantity per unit, one with answers a category, and any other an event.

    No record of the outcome can be among them, as whoever has one before the landmark was left out.
    """
    people = selection.rows.reset_index(drop=True)
    _gather_known(stream, definition, people)
    variants = _common_variants(stream, definition.min_patients)
    answers = pd.DataFrame({"code": sorted(set(variants["answer"]) - {""} - set(variants["code"]))})
    described = stream.describe(pd.concat([variants[["code", "alias"]], answers]).drop_duplicates("code"))
    features, variants = _features(variants, described)

    levels = pd.Index(sorted({*variants["level"].dropna(), *SEX.level_codes}))
    stream.database.register(
        "variants",
        variants[["code", "is_quantity", "unit", "answer", "feature"]]
        .astype({"code": "string", "unit": "string", "answer": "string"})
        .assign(
            level=levels.get_indexer(variants["level"]).astype(np.int32),
            first_only=(definition.repeated == "summaries")
            & ~variants["is_quantity"]
            & (variants["answer"] == ""),
        ),
    )
    parts = [stream.database.execute(_OBSERVATIONS).df()] if len(variants) else []
    repeats = int(variants["records"].sum()) - sum(map(len, parts))
    stream.cleaning[REPEATS] = repeats
    age = (people["start"] - middle_of(people, "birth")) / _YEAR
    baseline = {
        AGE.name: {"value": age.clip(lower=0).round(2).dropna()},
        SEX.name: {"level": pd.Series(levels.get_indexer(people["sex"])).loc[lambda level: level >= 0]},
    }
    for position, (name, column) in enumerate(baseline.items()):
        part = pd.DataFrame(column).rename_axis("patient").reset_index()
        part = part.assign(feature=position, level=part.get("level", -1))
        parts.append(part.iloc[:0] if name in definition.exclude else part)
    rows = pd.concat(parts, ignore_index=True)
    rows["patient"] = pd.Categorical.from_codes(rows["patient"], pd.Index(people["id"]))
    rows["feature"] = pd.Categorical.from_codes(rows["feature"], pd.Index([f.name for f in features]))
    rows["category"] = pd.Categorical.from_codes(rows.pop("level"), levels)
    cleaning = {step: count for step, count in sorted(stream.cleaning.items()) if count}
    left_out = stream.left_out | dict.fromkeys(definition.exclude, "excluded by the authors")
    return Extract(stream.name, definition, selection, features, rows, cleaning, left_out)


def _gather_known(stream: EventStream, definition: CohortDefinition, people: pd.DataFrame) -> None:
    """Make the tables `known` and `visits`, and count the other records by the reason that keeps them out."""
    database = stream.database
    database.register("selected", people[["person", "start", "cutoff"]].reset_index(names="patient"))
    database.execute(
        """
        CREATE TABLE chosen AS SELECT patient::INT AS patient, person, start::TIMESTAMP AS start,
            cutoff::TIMESTAMP AS cutoff, start::TIMESTAMP - to_microseconds(?) AS earliest FROM selected
        """,
        [None if definition.lookback is None else round(definition.lookback * 3.6e9)],
    )
    latest = definition.landmark - 1 / MILLISECONDS_PER_HOUR
    settings = {
        "excluded": stream.condition("exclude"),
        "encounter": "encounter" if definition.encounters else "NULL",
    }
    database.execute(_PLACED.format(latest=latest, undated=_UNDATED, late=_LATE, **settings))
    kept = 0
    for reason, note, count, first in database.execute(_STEPS, {"undated": _UNDATED}).fetchall():
        if reason == _UNDATED:
            stream.report(f"{reason}: left out", count, f"{first['origin']} {first['place']}")
        elif reason or note:
            stream.cleaning[note or f"{reason}: left out"] += count
        kept += 0 if reason else count
    late = stream.cleaning[f"{_LATE}: left out"]
    log_left_out(definition.landmark, late, late + kept)
    database.execute(_KNOWN)
    database.execute(_VISITS)
    for step, query in _VISIT_FAULTS.items():
        ((count, first),) = database.execute(query).fetchall()
        stream.report(step, count, first and f"{first['origin']} {first['place']}")


def _common_variants(stream: EventStream, min_patients: int) -> pd.DataFrame:
    variants = stream.database.execute(_VARIANTS).df()
    quantities = variants[variants["is_quantity"]]
    if len(further := quantities[quantities.duplicated("code")]):
        first = further.iloc[0]
        ((place,),) = stream.database.execute(_FIRST_PLACE, [first["code"], first["unit"]]).fetchall()
        step = "measurements in another unit than their code's commonest: kept apart"
        stream.report(step, int(further["records"].sum()), f"{place} ({first['unit'] or 'no unit'})")

    is_rare = variants["patients"] < min_patients
    has_result = variants["is_quantity"] | (variants["answer"] != "")
    is_empty = ~has_result & variants["code"].isin(variants["code"][has_result & ~is_rare])
    for step, left_out in {
        "measurements without a result: left out": is_empty,
        RARE: is_rare & ~is_empty,
    }.items():
        stream.cleaning[step] += int(variants["records"][left_out].sum())
    return variants[~is_rare & ~is_empty].reset_index(drop=True)


def _features(
    variants: pd.DataFrame, described: Mapping[str, Description]
) -> tuple[list[Feature], pd.DataFrame]:
    """Age, sex and the codes' features; and the variants with their `feature`, as a position, and `level`."""
    features = [AGE, SEX]
    position, level = np.zeros(len(variants), dtype=np.int32), np.full(len(variants), None)
    is_static, answer_of, kind_of = (variants[name].to_numpy() for name in ("is_static", "answer", "kind"))
    for (key, is_quantity, unit), rows in variants.groupby(["code", "is_quantity", "unit"]).indices.items():
        name, label, code, group = described[key]
        group = group or cast(Group, kind_of[rows[0]] if kind_of[rows[0]] in GROUPS else "other")
        answers = [described[answer] for answer in answer_of[rows] if answer]
        uses = Counter(answer.label for answer in answers)
        levels = {(a.label if uses[a.label] == 1 else f"{a.label} ({a.name})"): a.code for a in answers}
        # A name depends on no other feature, so that it is the same in another export.
        suffix = f" [{unit}]" if unit else " (answer)" if answers else ""
        position[rows] = len(features)
        if answers:
            level[rows] = list(levels)
        features.append(
            Feature(
                name + (suffix or (" (code)" if name in (AGE.name, SEX.name) else "")),
                "quantity" if is_quantity else "category" if answers else "event",
                group if (group in ("lab", "vital", "assessment")) == is_quantity else "other",
                label,
                unit or None,
                code,
                levels,
                baseline=bool(is_static[rows].any()),
            )
        )
    return features, variants.assign(feature=position, level=level)
