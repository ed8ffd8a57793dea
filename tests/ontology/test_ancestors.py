import gzip
from collections import defaultdict

import numpy as np
import pandas as pd
import pytest

from cohortkg import Folds, benchmark
from cohortkg.checks import verify
from cohortkg.cohort import Code, Cohort, Dataset, Feature, Outcome
from cohortkg.cohort.codes import ancestors_in_code, code_of
from cohortkg.errors import InputError
from cohortkg.graph import PatientGraph, build_graph
from cohortkg.graph.messages import message_graph
from cohortkg.models.networks.plan import WeightedGraph, compact
from cohortkg.models.rgcn import RGCN
from cohortkg.ontology import CodeAncestors
from cohortkg.ontology.ancestors import FALLS_UNDER
from cohortkg.template import load_template, shipped_templates


def extended(cohort, template, time):
    return CodeAncestors().extend(build_graph(cohort, template, time), cohort, template, time)


@pytest.mark.parametrize(
    ("text", "group", "expected"),
    [
        ("ATC:c08ca06", "drug", "C08CA C08C C08 C"),
        ("ATC:N02", "drug", "N"),
        ("ATC:nimodipine", "drug", ""),
        ("ICD-10-CM:I6031", "diagnosis", "I60.3 I60 I00-I99"),
        ("ICD10CM:D49.0", "diagnosis", "D49 C00-D49"),
        ("ICD10CM:D50", "diagnosis", "D50-D89"),
        ("ICD10CM:H60.0", "diagnosis", "H60 H60-H95"),
        ("ICD10CM:T07", "diagnosis", "S00-T88"),
        ("ICD-10-GM:I60.1", "diagnosis", "I60"),
        ("ICD10PCS:009630Z", "procedure", "009630 00963 0096 009 00 0"),
        ("ICD10PCS:Z98.6", "procedure", ""),
        ("ICD9CM:0117", "diagnosis", "011"),
        ("ICD9CM:E8490", "diagnosis", "E849"),
        ("ICD9CM:3950", "diagnosis", "395"),
        ("ICD9CM:3950", "procedure", "39.5 39"),
        ("LOINC:2951-2", "lab", ""),
    ],
)
def test_ancestors_that_a_code_spells_out(text, group, expected):
    code = code_of(Feature("x", "event", group, code=Code.parse(text)))
    assert [ancestor.value for ancestor in ancestors_in_code(code)] == expected.split()


def test_every_real_diagnosis_lies_in_its_chapter_and_under_its_listed_headings(shared):
    with gzip.open(shared / "standards/terminology/icd10cm_2025.tsv.gz", "rt", encoding="utf-8") as file:
        listed = [line.split("\t")[0] for line in file][1:]
    known = set(listed)
    for value in listed[::7]:
        *headings, chapter = (ancestor.value for ancestor in ancestors_in_code(Code("ICD10CM", value)))
        assert chapter[:3] <= value[:3]
        assert value[:2] <= chapter[4:6]
        assert {value[:length] for length in range(len(value))} & known <= set(headings)


@pytest.mark.parametrize("time", ["none", "both"])
@pytest.mark.parametrize("schema", shipped_templates())
@pytest.mark.slow
def test_ancestors_pass_the_checks_and_reach_their_patient_at_the_same_depth(ward, schema, time):
    template, batches = load_template(schema), []
    found = verify(ward, template, time=time, build=extended, receive=lambda batch, _: batches.append(batch))
    assert found.findings == []

    graph = compact(batches[0], found.layers)
    arrivals = WeightedGraph.of(graph).patient_arrivals(found.layers).toarray()
    heard = [set(graph.inputs["term"][row > 0]) for row in arrivals]
    expected = {
        "ATC:C08CA": "a", "ATC:C": "a", "ICD10PCS:009": "a", "ICD10CM:J45": "a",
        "ATC:N02": "b", "ICD10CM:I60": "bc", "ICD10CM:I00-I99": "bc",
    }  # fmt: skip
    for text, patients in expected.items():
        term = f"<{Code.parse(text).iri}>"
        assert "".join(name for name, terms in zip("abc", heard, strict=True) if term in terms) == patients


@pytest.mark.parametrize("schema", ["sphn", "caresm_released"])
def test_an_ancestor_hangs_on_the_node_with_the_code(ward, schema):
    graph, holders = extended(ward, load_template(schema), "timestamps"), defaultdict(set)
    for line in b"".join(graph.lines(with_contexts=True)).decode().splitlines():
        subject, _, target, context = line.split(" ")[:4]
        holders[target].add((subject, context))
    code, ancestor = (f"<{Code('ATC', value).iri}>" for value in ("N02AA01", "N02"))
    assert len(holders[code]) == 1
    assert holders[ancestor] == holders[code]


@pytest.mark.parametrize("schema", ["bipartite", "caresm"])
def test_only_links_are_added_once_each_however_patients_are_batched(ward, schema):
    template = load_template(schema)

    def lines(graph):
        return b"".join(graph.lines()).decode().splitlines()

    whole = lines(extended(ward, template, "timestamps"))
    assert len(set(whole)) == len(whole)
    assert [line for line in whole if FALLS_UNDER not in line] == lines(build_graph(ward, template))
    parts = [ward.select_patients(np.array([position])) for position in range(3)]
    assert {line for part in parts for line in lines(extended(part, template, "timestamps"))} == set(whole)


def test_ancestors_send_to_the_record_in_the_published_direction_too(ward):
    template = load_template("sphn")
    graph = extended(ward, template, "none")
    messages = message_graph(PatientGraph.from_graph(graph), "published")
    links = messages.relations == messages.relation_names.index(FALLS_UNDER)
    assert set(messages.depths[messages.receivers[links]]) == {1}


def test_ancestors_that_hang_on_the_patient_have_an_importance_of_their_own(tmp_path):
    """Only the family of a patient's one code tells the outcome, as no two patients have the same code."""
    died = np.arange(120) % 2
    codes = [Code("ICD10CM", f"{'IJ'[dead]}60.{number:03}") for number, dead in enumerate(died)]
    ids = [f"P{number:03}" for number in range(120)]
    features = [Feature("diagnosis", "category", level_codes={code.value: code for code in codes})]
    rows = pd.DataFrame({"patient": ids, "feature": "diagnosis", "category": [code.value for code in codes]})
    dataset = Dataset("families", Cohort.create(ids, features, rows), Outcome("died", ("no", "yes"), died))
    settings = {"ontology": CodeAncestors(), "folds": Folds(n=2, only=(0,)), "out": tmp_path, "threads": 1}
    results = benchmark(dataset, schemas="bipartite", models=RGCN(steps=20), **settings)
    importance = results.importance.set_index("feature")["importance"]
    assert importance["the ancestors of codes"] > 0.35 > 0.05 > importance["diagnosis"]


def test_a_code_without_ancestors_is_named_in_the_log_and_counted_for_the_report(ward, caplog):
    coverage = CodeAncestors().coverage(ward, load_template("sphn"), "none")
    assert coverage.gaps == (
        "1 of 8 codes have no known ancestor",
        "4 of 19 features have no code, and so no ancestor",
    )
    assert "LOINC:2951-2" in caplog.text
    assert "sodium.count" in caplog.text


@pytest.mark.parametrize(
    ("code", "message"), [(None, "no feature has a code"), (Code("ATC", "x9"), "ATC:X9")]
)
def test_an_arm_that_would_add_nothing_is_refused(cohort_of, code, message):
    with pytest.raises(InputError, match=message):
        CodeAncestors().coverage(cohort_of(Feature("x", "event", code=code)), load_template("sphn"), "none")
