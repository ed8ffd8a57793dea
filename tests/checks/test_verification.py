import shutil
from dataclasses import replace

import numpy as np
import pytest
from rdflib.namespace import RDF, RDFS, SH

from cohortkg.checks import Checks, Finding, check_cohort_leakage, verify
from cohortkg.checks.reach import reach_of
from cohortkg.cohort import Feature
from cohortkg.errors import CheckFailed, InputError
from cohortkg.graph import build_graph
from cohortkg.graph.terms import shorten
from cohortkg.resources import data_folder
from cohortkg.template import load_template, shipped_templates

SIO = "http://semanticscience.org/resource/SIO_"
PREFIXES = f"""@prefix sh: <http://www.w3.org/ns/shacl#> . @prefix sio: <{SIO}> .
@prefix ckg: <https://cohortkg.example/terms#> . @prefix ex: <https://example.org/> ."""


@pytest.fixture(scope="module")
def caresm():
    return replace(load_template("caresm"), shapes=())


@pytest.fixture
def edited(tmp_path):
    def edit(old, new):
        folder = shutil.copytree(data_folder("templates") / "caresm", tmp_path / "own")
        text = (folder / "patterns.trig").read_text()
        assert old in text
        (folder / "patterns.trig").write_text(text.replace(old, new))
        return replace(load_template(folder), shapes=())

    return edit


def only(result, check):
    """The one finding, which must stop a run and must name no patient where reports show it."""
    (finding,) = result.findings
    assert finding.check == check
    assert not any("stay0" in name for name in finding.features)
    with pytest.raises(CheckFailed, match="remedy"):
        Checks().gate(result.findings)
    return finding


def counts(result):
    return {count.shape: count for count in result.shapes}


@pytest.mark.parametrize("name", shipped_templates())
def test_a_clean_cohort_passes_and_every_patient_is_counted(stays, name):
    template = load_template(name)
    result = verify(stays.cohort, template, outcome_names=[stays.outcome.name], batch_size=600)
    assert result.findings == []
    assert counts(result)["no outcome term"].examined == len(stays.cohort)
    assert (result.ledger["model"] == result.ledger["cohort"]).all()
    (root,) = result.report.subjects(RDF.type, SH.ValidationReport)
    assert result.report.value(root, SH.conforms).toPython() is True


@pytest.mark.parametrize(
    ("edge", "options"),
    [
        (("<https://example.org/hasOutcome>", '"died"'), {}),
        (("<https://example.org/is>", "<https://example.org/outcome_2>"), {}),
        (("<https://example.org/hasDeath>", '"yes"'), {"outcome_names": ["death"]}),
        ((f"<{RDF.type}>", "<https://biomedit.ch/rdf/sphn-schema/sphn#Death>"), {}),
        ((f"<{SIO}999>", '"2"'), {"checks": Checks(outcome_terms=("sio:SIO_999",))}),
    ],
)
def test_an_outcome_edge_of_the_last_patient_is_refused(stays, caresm, planted, edge, options):
    last = stays.cohort.patients[-1]

    def build(cohort, template, time):
        graph = build_graph(cohort, template, time)
        return (
            planted(graph, (*graph.texts(graph.patients[-1:]), *edge)) if last in cohort.patients else graph
        )

    result = verify(stays.cohort, caresm, build=build, batch_size=600, **options)
    finding = only(result, "leakage")
    assert any(shorten(term, {}) in finding.problem for term in edge)
    assert finding.patients == (last,)
    assert len(list(result.report.objects(None, SH.result))) == 1
    assert [value.toPython() for value in result.report.objects(None, SH.conforms)] == [False]


def test_an_outcome_edge_in_a_template_is_refused(stays, edited):
    template = edited("var:patient a sio:SIO_000498 ;", "var:patient ckg:hasOutcome ckg:Good ;")
    assert "hasOutcome" in only(verify(stays.cohort, template), "leakage").problem


@pytest.mark.parametrize("name", ["label", "type", "Diagnosis", "value", "code"])
def test_an_outcome_may_share_its_name_with_a_standard_term(stays, name):
    template = replace(load_template("sphn"), shapes=())
    assert verify(stays.cohort.select_patients(np.arange(3)), template, outcome_names=[name]).findings == []


@pytest.mark.parametrize(
    ("feature", "outcome", "refused"),
    [
        ("Hosp Dead", "hosp_dead", True),
        ("is_dead", "dead", True),
        ("outcome", "died", True),
        ("mRSOutcome90", "died", True),
        ("FINAL_OUTCOMES", "died", True),
        ("死亡", "死亡", True),
        ("年齢", "死亡", False),
        ("urine_output", "output", False),
        ("CD4+", "CD4-", False),
    ],
)
def test_features_named_like_the_outcome(stays, extended, feature, outcome, refused):
    cohort = extended(stays.cohort, Feature(feature, "event", baseline=True))
    assert [f.features for f in check_cohort_leakage(cohort, [outcome])] == [(feature,)] * refused


def test_an_outcome_feature_is_reported_once_and_can_be_allowed(stays, extended, edited):
    cohort = extended(stays.cohort, Feature("death", "event", baseline=True))
    template = edited("var:concept .", "<https://example.org/$(concept)> .")
    result = verify(cohort, template, outcome_names=["death"])
    assert only(result, "leakage").features == ("death",)
    assert Checks(allow=("death",)).gate(result.findings) == ["leakage (death)"]


@pytest.mark.parametrize("time", ["timestamps", "none"])
@pytest.mark.parametrize("after", [0, 1 / 3_600_000, 500])
def test_a_late_observation_of_the_last_patient_is_refused_once(stays, caresm, extended, time, after):
    cohort = extended(stays.cohort, Feature("scan", "event"), [-1], hours=stays.cohort.landmark + after)
    result = verify(cohort, caresm, time=time, batch_size=600)
    finding = only(result, "leakage")
    assert (finding.features, finding.patients) == (("scan",), cohort.patients[-1:])
    # The graph shows it too, as a start and an end, and not only the table.
    assert counts(result)["times before the landmark"].failing == 2 * (time == "timestamps")


def test_the_last_millisecond_is_before_the_landmark(stays, caresm, extended):
    hours = stays.cohort.landmark - 1 / 3_600_000
    assert verify(extended(stays.cohort, Feature("scan", "event"), hours=hours), caresm).findings == []


def test_an_untimed_feature_must_be_known_at_baseline(stays, caresm, extended):
    cohort = extended(stays.cohort, Feature("stay_length", "quantity"), value=3.0)
    assert only(verify(cohort, caresm), "leakage").features == ("stay_length",)


def test_allowing_a_late_feature_does_not_allow_a_late_time_of_the_template(stays, extended, edited):
    late = '"2030-01-01"^^<http://www.w3.org/2001/XMLSchema#date>'
    template = edited("var:patient a sio:SIO_000498 ;", f"var:patient ckg:left {late} ;")
    result = verify(extended(stays.cohort, Feature("scan", "event"), hours=999.0), template)
    with pytest.raises(CheckFailed, match="belongs to no observation"):
        Checks(allow=("scan",)).gate(result.findings)


def test_caresm_needs_four_layers(stays, caresm):
    assert verify(stays.cohort, caresm).layers == 4
    result = verify(stays.cohort, caresm, layers=3)
    assert {finding.check for finding in result.findings} == {"reach"}
    (values,) = (finding for finding in result.findings if "values" in finding.problem)
    assert "4 hops" in values.problem
    assert "age" in values.features
    assert result.ledger["model"].sum() == 0
    with pytest.raises(InputError, match="1 to 16 layers"):
        verify(stays.cohort, caresm, layers=0)


def test_the_depth_of_the_template_is_the_least_at_which_the_graph_passes(stays):
    cohort = stays.cohort.select_patients(np.arange(3))
    for name in ("sphn", "meds", "sphn_released"):
        template = replace(load_template(name), shapes=())
        layers = reach_of(cohort, template, "timestamps", "toward").layers_needed
        result = verify(cohort, template, layers=layers - 1)
        assert {finding.check for finding in result.findings} == {"reach"}
        assert result.paths["hops"].max() == layers


def test_an_order_of_events_needs_further_layers(stays, caresm):
    result = verify(stays.cohort.select_patients(np.arange(9)), caresm, time="relations", layers=4)
    assert "orders of events lie 6 hops" in only(result, "reach").problem


def test_a_terminologys_label_is_no_leak_on_a_past_event(stays, extended):
    feature = Feature("Z37.0", "event", label="Outcome of delivery", baseline=True)
    assert check_cohort_leakage(extended(stays.cohort, feature, hours=-9000.0)) == []
    assert check_cohort_leakage(extended(stays.cohort, feature))[0].features == ("Z37.0",)


def test_values_behind_an_inward_edge_do_not_arrive_in_the_published_direction(stays, edited):
    template = edited("own:role sio:SIO_000356 _:process .", "_:process ckg:realises own:role .")
    assert verify(stays.cohort, template).findings == []
    findings = verify(stays.cohort, template, direction="published").findings
    assert all("object to subject" in finding.problem for finding in findings)
    assert any("values" in finding.problem and "age" in finding.features for finding in findings)


def test_a_template_that_drops_values_is_refused(stays, edited):
    finding = only(verify(stays.cohort, edited("var:value", "ckg:Something")), "accounting")
    assert "never reach the model" in finding.problem
    assert set(finding.features) == {f.name for f in stays.cohort.features if f.kind == "quantity"}


def test_one_broken_link_in_the_last_patient_fails_accounting(stays, caresm):
    def build(cohort, template, time):
        graph = build_graph(cohort, template, time)
        link = np.flatnonzero(graph.predicates == graph.numbers([f"<{SIO}000229>"])[0])[-1]
        return graph.select(np.arange(len(graph)) != link)

    findings = {finding.check: finding for finding in verify(stays.cohort, caresm, build=build).findings}
    assert findings["accounting"].patients == stays.cohort.patients[-1:]


def test_an_empty_graph_does_not_pass(stays, caresm):
    result = verify(stays.cohort, caresm, build=lambda *given: build_graph(*given).select(slice(0)))
    assert {finding.check for finding in result.findings} == {"accounting", "shapes"}
    assert counts(result)["no outcome term"].examined == 0


@pytest.mark.parametrize(
    "text",
    [
        "",
        "ex:A a sh:NodeShape ; sh:targetClass <https://semanticscience.org/resource/SIO_000498> .",
        "ex:A a sh:NodeShape ; sh:targetNode ex:nobody ; sh:nodeKind sh:IRI .",
        "ex:A a sh:NodeShape ; sh:targetClass sio:000498 ; sh:deactivated true .",
        "ex:A a sh:NodeShape ; sh:targetClass sio:000498 . ex:B a sh:NodeShape ; sh:targetClass ex:Typo .",
    ],
)
def test_shapes_that_match_nothing_are_refused(stays, caresm, tmp_path, text):
    (path := tmp_path / "own.ttl").write_text(PREFIXES + text)
    result = verify(stays.cohort.select_patients(np.arange(3)), caresm, checks=Checks(shapes=(path,)))
    assert "matched no node" in only(result, "shapes").problem


def test_own_shapes_run_on_every_patient(stays, caresm, tmp_path):
    last = stays.cohort.patients[-1]
    (path := tmp_path / "own.ttl").write_text(
        f"""{PREFIXES} ex:A a sh:NodeShape ; sh:targetClass sio:000498 ; sh:not [ sh:pattern "{last}" ] .
        ex:B a sh:NodeShape ; sh:targetClass ex:Rare ; ckg:mayMatchNothing true ."""
    )
    result = verify(stays.cohort, caresm, checks=Checks(shapes=(path,)), batch_size=600)
    assert last in only(result, "shapes").problem
    assert (counts(result)["A"].examined, counts(result)["A"].failing) == (len(stays.cohort), 1)


def test_of_a_standards_shapes_only_some_must_match(stays, caresm, tmp_path):
    (shapes := tmp_path / "own.ttl").write_text(
        f"""{PREFIXES} ex:A sh:targetClass ex:Being ; sh:nodeKind sh:IRI . ex:B sh:targetClass ex:Rare ."""
    )
    cohort, schema = stays.cohort.select_patients(np.arange(3)), tmp_path / "schema.ttl"
    for child, findings in (("sio:000498", 0), ("ex:Typo", 1)):
        schema.write_text(f"{PREFIXES} {child} <{RDFS.subClassOf}> ex:Being .")
        checks = Checks(shapes=(shapes,), vocabulary=(schema,))
        assert len(verify(cohort, caresm, checks=checks).findings) == findings


def test_the_structure_sample_has_every_layout_and_says_that_it_is_one(stays, extended):
    cohort = stays.cohort.select_features([f.name for f in stays.cohort.features if f.kind != "event"])
    result = verify(extended(cohort, Feature("scan", "event"), [-1], hours=1.0), load_template("caresm"))
    assert counts(result)["TimePoint"].examined == 1
    assert {count.check for count in result.shapes if count.sampled} == {"caresm.ttl"}


def test_the_gate_lets_through_only_what_is_named(stays):
    findings = [Finding("proxies", "problem", "remedy", ("a", "b")), Finding("reach", "far", "remedy")]
    assert Checks(allow=("a", "b", "reach")).gate(findings) == ["proxies (a)", "proxies (b)", "reach"]
    with pytest.raises(CheckFailed, match="features: b\n"):
        Checks(allow=("a", "reach")).gate(findings)
    with pytest.raises(InputError, match="'agee'"):
        Checks(allow=("agee",)).refuse_unknown_names(stays.cohort)


def test_own_shapes_are_not_said_to_have_compared_the_batches(stays, caresm, tmp_path):
    (tmp_path / "s.ttl").write_text(PREFIXES + "ex:S sh:targetClass sio:SIO_000498 ; sh:nodeKind sh:IRI .")
    cohort, checks = stays.cohort.select_patients(range(4)), Checks(shapes=(tmp_path / "s.ttl",))
    assert verify(cohort, caresm, checks=checks).not_verified == []
    assert "different batches" in verify(cohort, caresm, checks=checks, batch_size=30).not_verified[0]
