"""Chart and laboratory values that were known before the landmark."""

from collections.abc import Mapping

import pyarrow as pa

from cohortkg.cohort.mimic.study import Measurement
from cohortkg.cohort.mimic.tables import Tables

__all__ = ["measurement_tables", "scan_measurements"]

# Rows are matched by subject and time, as a quarter of laboratory rows name no admission.
_SCAN = """
INSERT INTO found
SELECT patient, if(is_untestable, flag, feature), charttime, if(is_untestable, NULL, converted), CASE
    WHEN storetime >= cutoff THEN 'entered at or after the landmark'
    WHEN is_untestable THEN NULL
    WHEN valuenum IS NULL OR NOT isfinite(valuenum) THEN 'no number'
    WHEN converted <= above OR converted >= below OR converted > at_most
        OR (is_fahrenheit AND (valuenum <= 70 OR valuenum >= 120)) THEN 'outside the plausible range'
END
FROM (
    SELECT *,
        if(is_fahrenheit, round((valuenum - 32) / 1.8, 2), valuenum) AS converted,
        lower(trim(value)) = lower(untestable) AS is_untestable
    FROM {table} JOIN items USING (itemid) JOIN chosen USING (subject_id)
    WHERE charttime >= earliest AND charttime < cutoff
)
"""


def measurement_tables(measurements: Mapping[str, Measurement]) -> list[str]:
    return [
        table
        for table in ("labevents", "chartevents")
        if any(_items(m, table) for m in measurements.values())
    ]


def scan_measurements(
    tables: Tables, table: str, measurements: Mapping[str, Measurement], position: Mapping[str, int]
) -> None:
    """Add one table's rows to `found`, each with the reason for leaving it out, if there is one."""
    items = [
        {
            "itemid": item,
            "feature": position[name],
            "flag": position.get(f"{name}_untestable"),
            "is_fahrenheit": item in measurement.fahrenheit_items,
            **{key: getattr(measurement, key) for key in ("above", "below", "at_most", "untestable")},
        }
        for name, measurement in measurements.items()
        for item in _items(measurement, table)
    ]
    tables.define(
        "items",
        items,
        itemid=pa.int64(),
        feature=pa.int32(),
        flag=pa.int32(),
        is_fahrenheit=pa.bool_(),
        above=pa.float64(),
        below=pa.float64(),
        at_most=pa.float64(),
        untestable=pa.string(),
    )
    tables.scan(table, _SCAN.format(table=table))


def _items(measurement: Measurement, table: str) -> set[int]:
    if table == "labevents":
        return {*measurement.lab_items}
    return {*measurement.chart_items, *measurement.fahrenheit_items}
