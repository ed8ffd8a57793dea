"""The table holds what a graph with the same time setting and ontology holds, and no more."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from cohortkg import generate_stays
from cohortkg.cohort import Code, Cohort, Feature
from cohortkg.errors import InputError
from cohortkg.models import Flattening, tabulate
from cohortkg.models.design import Design
from cohortkg.ontology import CodeAncestors, Meanings

ROWS = pd.DataFrame(
    [
        ("a", "sodium", 0.0, None, 1), ("a", "sodium", 4.0, None, 2), ("a", "drain", None, None, 3),
        ("a", "drug", None, None, 0), ("a", "drug", None, None, 5), ("b", "site", None, "left", None),
        ("c", "state", None, "drowsy", 1), ("c", "state", None, "alert", 2), ("c", "state", None, "alert", 7),
    ],
    columns=["patient", "feature", "value", "category", "hours"],
)  # fmt: skip
FEATURES = [
    Feature("sodium", "quantity"),
    Feature("drain", "event", code=Code("ATC", "C08CA06")),
    Feature("drug", "event", code=Code("ATC", "C01")),
    Feature("site", "category"),
    Feature("state", "category"),
]
COHORT = Cohort.create(["a", "b", "c", "d"], FEATURES, ROWS)


def cells(table, patient):
    row = table.cells[[patient]]
    return {table.names[column]: value for column, value in zip(row.indices, row.data, strict=True)}


@pytest.mark.parametrize("time", ["none", "timestamps", "relations", "both"])
def test_the_table_says_what_a_graph_of_that_time_setting_would(time):
    summaries = {"lowest": 0, "highest": 4, "mean": 2, "count": 2, "median": 2, "spread": 8**0.5, "sum": 4}
    a, c = {"drain": 1, "drug": 2}, {"state = drowsy": 1, "state = alert": 2}
    if time in ("timestamps", "both"):
        summaries |= {"first": 0, "last": 4, "slope": 4}
        a |= {"drain, hours": 3, "drug, hours": 0, "drug, last hours": 5, "drain first, not drug": -1}
        a |= {"sodium, hours": 1, "sodium, last hours": 2}
        c |= {"state = drowsy, first": 1, "state = alert, last": 1}
        c |= {f"state = drowsy, {when}": 1 for when in ("hours", "last hours")}
        c |= {"state = alert, hours": 2, "state = alert, last hours": 7}
    if time in ("relations", "both"):
        a |= {"drain before drug": 1, "drug before drain": 1, "drug before drug": 1}
    a |= {f"sodium.{name}": value for name, value in summaries.items()}
    table = tabulate(COHORT, time)
    assert [cells(table, patient) for patient in range(4)] == [pytest.approx(a), {"site = left": 1}, c, {}]
    assert table.feature_names[table.features[table.names.index("sodium.mean")]] == "sodium"


def test_an_ancestor_is_an_event_that_counts_every_code_below_it():
    meanings = CodeAncestors().meanings(COHORT, None, "timestamps", 0)
    found = cells(tabulate(COHORT, "timestamps", meanings), 0)
    assert (found["under ATC:C"], found["under ATC:C08"]) == (3, 1)
    assert (found["under ATC:C, hours"], found["under ATC:C, last hours"]) == (0, 5)


def test_pooled_vectors_put_patients_with_kindred_codes_together():
    names = ["a0", "a1", "b0", "b1"]
    cohort = Cohort.create(
        names, [Feature(name, "event") for name in names], pd.DataFrame({"patient": names, "feature": names})
    )
    vectors = np.array([[1, 0, 0.1], [1, 0, -0.1], [0, 1, 0.1], [0, 1, -0.1]], dtype=np.float32)
    table = tabulate(
        cohort, "none", Meanings(vectors={(n, None): v for n, v in zip(names, vectors, strict=True)})
    )
    pooled = table.cells[:, table.columns_of([table.feature_names.index("other vectors")])].toarray()
    assert (pooled @ pooled[0]).round().tolist() == [1, 1, -1, -1]


@pytest.mark.parametrize("time", ["none", "both"])
def test_a_patient_alone_gets_the_row_that_they_have_among_others(time):
    cohort = generate_stays(80, codes_per_family=2).cohort
    for source in (COHORT, cohort):
        flattening, table = Flattening.fit(source, time, CodeAncestors().meanings(source, None, time, 0))
        for patient in range(4):
            alone = flattening.transform(source.select_patients(np.array([patient])))
            assert cells(alone, 0) == cells(table, patient)


def test_a_table_with_other_columns_is_refused():
    table = tabulate(COHORT)
    with pytest.raises(InputError, match="columns on which the model was fitted"):
        Design(table, table).smooth(replace(table, names=table.names[::-1]))


def test_a_feature_moves_between_rows_with_its_zeros_and_gaps():
    table = tabulate(COHORT)
    moved = table.permuted(np.array([table.feature_names.index("sodium")]), np.array([3, 0, 1, 2]))
    assert cells(moved, 3) == {name: value for name, value in cells(table, 0).items() if "sodium" in name}
    assert cells(moved, 3)["sodium.first"] == 0
    assert cells(moved, 0) == {name: value for name, value in cells(table, 0).items() if "sodium" not in name}
