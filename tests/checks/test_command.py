import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import rdflib
from rdflib.namespace import SH

import cohortkg
from cohortkg.cohort.synthetic import generate_stays

SIO = "http://semanticscience.org/resource/SIO_"
VALUE_PATH = "sio:SIO_000228/sio:SIO_000356/sio:SIO_000229/sio:SIO_000300"
PRIVATE = Path("results/validate/private")
FEW = ("cohort.patients=30", "cohort.codes_per_family=1")


def conforms():
    report = rdflib.Graph().parse(PRIVATE / "validation.ttl")
    (verdict,) = report.objects(None, SH.conforms)
    return verdict.toPython()


@pytest.fixture
def graph(cli):
    assert cli("build", *FEW, "schema=caresm", "output=graph.nt").status == 0
    return Path("graph.nt")


def test_a_cohort_is_built_and_checked_without_torch(tmp_path):
    script = """import sys; from cohortkg.cli.main import main
assert main(["validate", "cohort.patients=50", "cohort.codes_per_family=1"]) == 0
assert "torch" not in sys.modules"""
    run = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert "50 patients" in run.stdout
    assert "a sample" in run.stdout


def test_three_layers_are_refused_unless_allowed(cli):
    options = ["validate", *FEW, "schema=caresm", "layers=3"]
    refused = cli(*options)
    assert (refused.status, conforms()) == (1, False)
    assert "4 hops" in refused.err
    allowed = cli(*options, "checks.allow=[reach]")
    assert allowed.status == 0
    assert "letting through reach" in allowed.out


@pytest.mark.parametrize("layers", [3, 4])
def test_the_function_agrees_with_the_command(cli, layers):
    finished = cli("validate", *FEW, "schema=caresm", f"layers={layers}")
    result = cohortkg.validate(generate_stays(30, codes_per_family=1), schema="caresm", layers=layers)
    assert result.passed == (finished.status == 0) == (layers == 4)
    assert result.verdict in finished.out
    assert result.reach.equals(pd.read_csv(PRIVATE / "reach.csv"))
    assert "synthetic" in repr(result) and "stay0" not in repr(result)


def test_a_pass_says_what_was_not_verified(cli, graph):
    verdict = cli("validate", f"graph={graph}", "schema=caresm", "outcome_terms=sio:relapse").out
    assert "absent from the graph: sio:relapse" in verdict
    assert "Passed. Not verified: times (no landmark); proxies and accounting (no cohort)." in verdict


def test_the_studys_own_graph_has_no_number(shared):
    path = shared / "data/rdf/neurovasc/sphn.nt.gz"
    result = cohortkg.validate(path, patients=[f"http://nvasc.org/synth_patient_{n}" for n in range(100)])
    problems = " ".join(finding.problem for finding in result.findings)
    assert "no value would reach a model as a number" in problems and "hasOutcome" in problems


def test_a_proxy_in_a_table_is_refused(cli):
    died = pd.Series(range(80)) % 2
    table = pd.DataFrame({"age": 30 + died.index * 7 % 41, "ward": died.map({0: "A", 1: "B"}), "died": died})
    table.to_csv("patients.csv", index=False)
    result = cli("validate", "cohort=table", "cohort.path=patients.csv", "cohort.outcome=died")
    assert (result.status, conforms()) == (1, False)
    assert "features: ward" in result.err


def test_a_built_graph_passes_only_under_its_schema(cli, graph):
    passed = cli("validate", f"graph={graph}", "schema=caresm", "layers=4", "landmark=48")
    assert (passed.status, conforms()) == (0, True)
    assert "30 patients" in passed.out
    assert cli("validate", f"graph={graph}", "schema=sphn").status == 1
    assert cli("validate", f"graph={graph}", "schema=caresm", "landmark=1").status == 1


@pytest.mark.parametrize(
    "options",
    [
        ["schema=caresm"],
        ["patient_class=sio:SIO_000498", "value_predicates=sio:SIO_000300"],
    ],
)
def test_the_three_faults_of_the_original_study_are_named(cli, graph, options):
    text = graph.read_text().replace(f"<{SIO}000300>", "<https://example.org/hasValue>")
    graph.write_text(
        f"{text}{text.split()[0]} <https://example.org/hasOutcome> <https://example.org/home> .\n"
    )
    result = cli("validate", f"graph={graph}", "layers=3", *options)
    assert (result.status, conforms()) == (1, False)
    assert "values lie 4 hops from the patient, and the model has 3 layers" in result.err
    assert "values lie under a predicate that the model does not read" in result.err
    assert "<https://example.org/hasOutcome>, which gives the outcome away" in result.err


def test_a_path_can_be_allowed(cli, graph):
    options = ["validate", f"graph={graph}", f"patient_class={SIO}000498", "value_predicates=rdf:value"]
    assert cli(*options).status == 1
    assert cli(*options, f"checks.allow=[{VALUE_PATH}]").status == 0
    assert cli(*options, "checks.allow=[typo]").status == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["graph=empty.nt"], "either schema=NAME"),
        (["graph=empty.nt", "schema=sphn", "patient_class=sio:x"], "not both"),
        (["graph=g.nt", "schema=sphn", "cohort.patients=5"], "do not apply"),
        (["graph=g.nt", "schema=sphn"], "g.nt is not there"),
        (["graph=empty.nt", "shapes=empty.nt", "layers=2"], "layers= needs patient_class"),
        (["landmark=24"], "cohort.landmark"),
        (["direction=up"], "direction='up'"),
        (["shapes=absent.ttl", *FEW], "absent.ttl is not there"),
    ],
)
def test_mistakes_get_a_message(cli, options, message):
    Path("empty.nt").touch()
    result = cli("validate", *options)
    assert result.status == 2
    assert message in result.err


def test_the_care_sm_examples_have_their_values_at_four_hops(cli, shared):
    folder = shared / "standards/care-sm/rdf"
    assert len(list(folder.glob("*.nq"))) == 17
    result = cli("validate", f"graph={folder}", "patient_class=sio:SIO_000498")
    paths = pd.read_csv(PRIVATE / "reach.csv")
    values = paths[paths["holds"] == "values"]
    assert set(values["hops"]) == {4}
    assert VALUE_PATH in set(values["path"])
    assert VALUE_PATH in result.out
    # One example is a date of death.
    assert result.status == 1
    assert "NCIT_C70810" in result.err
    assert "reach:" not in result.err


@pytest.mark.slow
def test_the_official_sphn_shapes_run_by_path(cli, shared):
    sphn = shared / "standards/sphn"
    options = [
        "patient_class=sphn:SubjectPseudoIdentifier",
        f"shapes={sphn / '2024.2/shacl_2024-2.ttl'}",
        f"vocabulary={sphn / '2024.2/sphn_rdf_schema.ttl'}",
        "checks.allow=[sphn:hasDischargeDateTime]",
    ]
    example = sphn / "example-2024.2.ttl"
    assert cli("validate", f"graph={example}", *options).status == 0
    Path("broken.ttl").write_text(example.read_text().replace("sphn:hasLabTest ", "sphn:hasLabTset "))
    broken = cli("validate", "graph=broken.ttl", *options)
    assert broken.status == 1
    assert "sphnLabTestEvent fails" in broken.err
