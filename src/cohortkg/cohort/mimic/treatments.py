"""Drugs and procedures that had started before the landmark."""

import re
from collections.abc import Mapping

import pyarrow as pa

from cohortkg.cohort.mimic.study import Treatment, icd_prefixes
from cohortkg.cohort.mimic.tables import Tables

__all__ = ["scan_treatments", "treatment_tables"]

# Per table, the setting that names its rows. `emar` comes first, as it decides whose orders count.
_SETTINGS = {
    "emar": "drugs",
    "prescriptions": "drugs",
    "inputevents": "input_items",
    "procedureevents": "procedure_items",
    "outputevents": "output_items",
    "procedures_icd": "icd_procedures",
}

# The time of entry is ignored: a ventilation is often entered when it ends, but known from its start.
_ITEMS = """
INSERT INTO found
SELECT patient, feature, {time}, NULL, NULL
FROM {table} JOIN keys ON itemid = key::BIGINT JOIN chosen USING (subject_id)
WHERE {time} >= earliest AND {time} < cutoff
"""

_SCANS = {
    "emar": """
        CREATE TEMP TABLE doses AS
        SELECT patient, charttime, medication, event_txt
        FROM emar JOIN chosen USING (subject_id) WHERE charttime >= earliest AND charttime < cutoff;

        INSERT INTO found
        SELECT patient, feature, charttime, NULL, if(
            regexp_matches(event_txt, '(?i)administered|started|applied|confirmed|rate change')
                AND NOT regexp_matches(event_txt, '(?i)\\bnot\\b'),
            NULL, 'dose not recorded as given')
        FROM doses JOIN (
            SELECT medication, feature FROM (SELECT DISTINCT medication FROM doses), keys
            WHERE regexp_matches(medication, key)
        ) USING (medication)
    """,
    "prescriptions": """
        CREATE TEMP TABLE orders AS
        SELECT patient, starttime, stoptime, drug
        FROM prescriptions JOIN chosen USING (subject_id) WHERE starttime >= earliest AND starttime < cutoff;

        INSERT INTO found
        SELECT patient, feature, starttime, NULL, CASE
            WHEN stoptime < starttime THEN 'order stopped before it started'
            WHEN patient IN (SELECT patient FROM doses) THEN 'order for a patient whose doses are recorded'
        END
        FROM orders JOIN (
            SELECT drug, feature FROM (SELECT DISTINCT drug FROM orders), keys WHERE regexp_matches(drug, key)
        ) USING (drug)
    """,
    "inputevents": _ITEMS.format(table="inputevents", time="starttime"),
    "procedureevents": _ITEMS.format(table="procedureevents", time="starttime"),
    "outputevents": _ITEMS.format(table="outputevents", time="charttime"),
    # A procedure known only by its date counts at that day's end.
    "procedures_icd": """
        INSERT INTO found
        SELECT patient, feature, chartdate + INTERVAL 1 DAY AS day_end, NULL,
            if(day_end < cutoff, NULL, 'dated on the day of the landmark, without a time')
        FROM procedures_icd JOIN chosen USING (hadm_id)
        JOIN keys ON starts_with(icd_version || ':' || icd_code, key)
        WHERE chartdate < cutoff
    """,
}


def treatment_tables(treatments: Mapping[str, Treatment]) -> list[str]:
    return [table for table in _SETTINGS if any(_keys(each, table) for each in treatments.values())]


def scan_treatments(
    tables: Tables, table: str, treatments: Mapping[str, Treatment], position: Mapping[str, int]
) -> None:
    """Add one table's rows to `found`, each with the reason for leaving it out, if there is one."""
    keys = [
        {"feature": position[name], "key": key}
        for name, each in treatments.items()
        for key in _keys(each, table)
    ]
    tables.define("keys", keys, feature=pa.int32(), key=pa.string())
    tables.scan(table, _SCANS[table])


def _keys(treatment: Treatment, table: str) -> list[str]:
    given = getattr(treatment, _SETTINGS[table])
    if table == "procedures_icd":
        return icd_prefixes(given)
    if _SETTINGS[table] == "drugs" and given:
        return [rf"(?i)(^|\W)({'|'.join(map(re.escape, given))})($|\W)"]
    return [str(item) for item in given]
