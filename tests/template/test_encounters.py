"""Encounters, from a cohort's rows to the triples, the checks and the tables."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import cohortkg
from cohortkg.checks import check_cohort_leakage, verify
from cohortkg.cohort import Cohort, Feature
from cohortkg.cohort.landmark import before_landmark
from cohortkg.cohort.summaries import treat_repeats
from cohortkg.cohort.synthetic import generate_stays
from cohortkg.errors import InputError
from cohortkg.graph import PatientGraph, build_graph, read_back
from cohortkg.models import Flattening
from cohortkg.models.rgcn import RGCN
from cohortkg.report.benchmark.answer import answer
from cohortkg.report.benchmark.precision import Precision
from cohortkg.storage import OutputFolder
from cohortkg.sweep.snapshots import load_dataset, save_dataset
from cohortkg.template import load_template

COLUMNS = ["patient", "feature", "hours", "value", "encounter", "encounter_start", "encounter_end"]
ROWS = [
    ("p", "drug", 30, None, "later", 20, 60),
    ("p", "sodium", 1, 140, "sooner", 0, None),
    ("p", "sodium", 21, 130, "later", None, None),
    ("p", "drug", 2, None, "sooner", None, 5),
    ("q", "drug", 3, None, "later", None, None),
    ("q", "sodium", 4, 150, None, None, None),
]
VISITS = """
pattern:encounter { var:patient ex:had _:visit .
    _:visit ex:from var:encounter_start; ex:to var:encounter_end }
pattern:observation { var:patient ex:has _:x . _:x ex:of var:concept ; ex:at var:time }
pattern:observation.encounter { _:visit ex:has _:x . _:x ex:of var:concept ; ex:at var:time }
pattern:quantity { _:x ex:value var:value } pattern:event { _:x a ex:Event }
"""


def cohort_of(rows):
    features = [Feature("drug", "event"), Feature("sodium", "quantity")]
    return Cohort.create({row[0] for row in rows}, features, pd.DataFrame(rows, columns=COLUMNS))


def encounters(cohort):
    return cohort.observations[COLUMNS[4:]].fillna(-1).to_numpy().tolist()


def test_encounters_are_numbered_by_their_times_whatever_the_source_calls_them():
    cohort = cohort_of(ROWS)
    assert encounters(cohort) == [[1, 0, 5], [2, 20, 60], [1, 0, 5], [2, 20, 60], [1, -1, -1], [-1, -1, -1]]
    renamed = [(*row[:4], row[4] and row[4][::-1], *row[5:]) for row in ROWS[::-1]]
    assert cohort_of(renamed).key == cohort.key
    assert Cohort.create(cohort.patients, cohort.features, cohort.to_frame()).key == cohort.key
    assert cohort_of([*ROWS[:5], (*ROWS[5][:4], "later", None, None)]).key != cohort.key


@pytest.mark.parametrize("times", [(19, 60), (20, 59)])
def test_an_encounter_has_one_start_and_one_end(times):
    with pytest.raises(InputError, match="Encounter later of patient p has rows with different"):
        cohort_of([*ROWS, ("p", "drug", 31, None, "later", *times)])
    with pytest.raises(InputError, match="ends before it starts"):
        cohort_of([("p", "drug", 31, None, "x", 2, 1)])


def test_a_landmark_hides_an_open_encounters_end_and_a_later_encounter_altogether():
    cohort = cohort_of([*ROWS, ("q", "sodium", 5, 151, "planned", 48, 50)])
    (finding,) = check_cohort_leakage(replace(cohort, landmark=48))
    assert "encounters" in finding.problem and finding.patients == ("p", "q")
    cut = before_landmark(cohort, 48)
    assert encounters(cut)[1] == [2, 20, -1] and encounters(cut)[-1] == [-1, -1, -1]
    assert check_cohort_leakage(cut) == []


def test_the_shapes_find_a_late_end_in_the_triples():
    found = verify(replace(cohort_of(ROWS), landmark=48), load_template("omop")).findings
    assert any("lie at or after the landmark" in finding.problem for finding in found)


def test_observations_may_hang_from_their_encounter_and_read_back(written):
    template, cohort = load_template(written(VISITS)), cohort_of(ROWS)
    graph = build_graph(cohort, template)
    text = b"".join(graph.lines()).decode().replace("https://cohortkg.example/data/", "")
    assert text.count("#had>") == 3 and text.count("#to>") == 2
    assert "<visit-p-2> <https://example.org/schema#has> <x-p-4>" in text
    assert "<patient-q> <https://example.org/schema#has> <x-q-2>" in text
    pd.testing.assert_frame_equal(read_back(graph, template, cohort).observations, cohort.observations)


def test_accounting_finds_a_moved_observation_and_a_lost_time(written):
    cohort = cohort_of(ROWS)

    def misplaced(batch, template, time):
        rows = batch.observations.copy()
        rows.loc[0, COLUMNS[4:]] = rows.loc[1, COLUMNS[4:]]
        return build_graph(replace(batch, observations=rows), template, time)

    (finding,) = verify(cohort, load_template(written(VISITS)), build=misplaced).findings
    assert (finding.check, finding.features, finding.patients) == ("accounting", ("drug",), ("p",))
    endless = VISITS.replace("; ex:to var:encounter_end", "")
    assert {f.check for f in verify(cohort, load_template(written(endless))).findings} == {"accounting"}
    assert verify(cohort, load_template(written(endless, "omits: [encounter_end]"))).findings == []


def test_an_observation_that_is_not_linked_to_its_encounter_is_refused(written):
    with pytest.raises(InputError, match="linked to no node of pattern:encounter"):
        build_graph(
            cohort_of(ROWS), load_template(written(VISITS.replace("_:visit ex:has", "var:patient ex:has")))
        )


def test_reach_counts_the_way_through_the_encounter():
    cohort, omop = cohort_of(ROWS), load_template("omop")
    assert verify(cohort, omop).layers == 3
    findings = verify(cohort, omop, layers=2).findings
    assert findings and all("through their encounter" in finding.problem for finding in findings)


def test_under_fhir_a_resource_sends_to_its_encounter():
    graph = PatientGraph.from_graph(build_graph(cohort_of(ROWS), load_template("fhir")))
    links = graph.has_predicate(["<http://hl7.org/fhir/encounter>"])
    assert links.sum() == 5 and graph.message_directions()[:, links].all()


@pytest.mark.parametrize("schema", ["sphn", "omop"])
def test_a_template_without_the_pattern_gives_the_triples_of_a_cohort_without_encounters(schema, written):
    dropped = load_template(written("", f"extends: {schema}\ndrop: {['encounter'] * (schema == 'omop')}"))
    plain = cohort_of([(*row[:4], None, None, None) for row in ROWS])
    assert list(plain.observations) == ["patient", "feature", "hours", "value", "category"]
    given, wanted = build_graph(cohort_of(ROWS), dropped), build_graph(plain, load_template(schema))
    assert list(given.lines()) == list(wanted.lines())
    assert verify(cohort_of(ROWS), replace(dropped, shapes=())).findings == []


def test_a_snapshot_keeps_the_encounters(tmp_path):
    dataset, folder = generate_stays(20, visits=2), OutputFolder.open(tmp_path)
    loaded = load_dataset(save_dataset(dataset, folder), folder).cohort
    pd.testing.assert_frame_equal(loaded.observations, dataset.cohort.observations)


def test_visits_change_nothing_else_of_the_synthetic_stays():
    plain, visited = generate_stays(50), generate_stays(50, visits=3)
    assert not plain.cohort.has_encounters and visited.cohort.has_encounters
    assert visited.cohort.select_features([f.name for f in plain.cohort.features]).key == plain.cohort.key
    np.testing.assert_array_equal(visited.outcome.labels, plain.outcome.labels)


def test_the_tables_are_told_which_facts_share_an_encounter():
    cohort = cohort_of([*ROWS, ("r", "drug", 1, None, 1, 0, 2), ("r", "sodium", 3, 120, 2, 3, 4)])
    flattening, table = Flattening.fit(cohort)
    cells = pd.DataFrame(table.cells.toarray(), columns=table.names)
    assert cells["encounters with drug and sodium"].tolist() == [2, 0, 0]
    assert cells["sodium in encounters with drug"].tolist() == [135, 0, 0]
    assert cells["encounters"].tolist() == [2, 1, 2]
    assert cells["encounters, total length"].tolist() == [45, 0, 3]
    for patient in range(3):
        alone = flattening.transform(cohort.select_patients(np.array([patient])))
        np.testing.assert_array_equal(alone.cells.toarray()[0], cells.loc[patient])
    assert "encounters, total length" not in Flattening.fit(cohort, "none")[1].names


def test_summaries_say_that_they_lose_the_grouping(caplog):
    treat_repeats(cohort_of(ROWS), "single")
    treat_repeats(cohort_of(ROWS[2:]).select_features(["sodium"]), "summaries")
    assert not caplog.text
    treat_repeats(cohort_of(ROWS), "summaries")
    assert "3 of 5 observations" in caplog.text and "cohort.repeated=single" in caplog.text


def test_the_report_says_who_was_told_of_the_encounters(tmp_path):
    def report(visits, **settings):
        dataset = generate_stays(80, visits=visits, codes_per_family=1)
        settings |= {
            "folds": cohortkg.Folds(n=2, only=(0,)),
            "importance": False,
            "features": ["age", "drug"],
        }
        (study,) = cohortkg.benchmark(dataset, out=tmp_path, **settings).studies
        return [sentence for sentence in answer(Precision(study)) if "encounters" in sentence]

    tables, graphs = report(2, schemas=["omop", "meds"], models=[RGCN(steps=1), "logreg"])
    assert "tabular models were given the number and times of the encounters" in tables
    assert "leave the encounters out: rgcn/meds" in graphs and "omop" not in graphs
    assert tables in (tmp_path / "report/index.html").read_text()
    (untimed,) = report(2, models=["logreg"], times=["none"])
    assert "the number of the encounters" in untimed and "times" not in untimed
    assert report(0, models=["logreg"]) == []
