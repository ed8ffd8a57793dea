"""`validate` with shapes and no patients is a plain SHACL validator."""

import re
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

import pytest
import rdflib
from rdflib.namespace import RDF, SH

import cohortkg
from cohortkg.errors import InputError

PREFIXES = f"""@prefix : <https://example.org/> . @prefix sh: <{SH}> . @prefix rdfs: <{rdflib.RDFS}> .
@prefix owl: <{rdflib.OWL}> . @prefix xsd: <{rdflib.XSD}> .
"""
PATIENTS = ":ann a :Patient ; :value 1 . :bob a :Patient ; :value 2 ."
OF_PATIENTS = ":S a sh:NodeShape ; sh:targetClass :Patient ; "
NEEDS_ID = OF_PATIENTS + "sh:property [ sh:path :id ; sh:minCount 1 ] ."
NOT_NEGATIVE = OF_PATIENTS + "sh:property [ sh:path :value ; sh:minInclusive 0 ] ."


@pytest.fixture
def validate(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(more, shapes, /, **options):
        Path("g.ttl").write_text(PREFIXES + PATIENTS + more)
        Path("s.ttl").write_text(PREFIXES + shapes)
        return cohortkg.validate("g.ttl", **{"shapes": "s.ttl", **options})

    return run


@pytest.fixture(params=[{}, {"patient_class": ":Patient"}], ids=["plain", "with patients"])
def either(validate, request):
    return lambda more, shapes, /, **options: validate(more, shapes, **request.param, **options)


def test_the_report_is_whole_and_the_summary_is_grouped(validate, cli):
    more = "".join(f":p{n} a :Patient ; :value -12345.678912345e0 ." for n in range(60))
    result = validate(more, NEEDS_ID + NOT_NEGATIVE)
    summary = result.details.summary()
    assert summary[["requirement", "results"]].to_numpy().tolist() == [
        ["sh:minCount 1", 62],
        ["sh:minInclusive 0", 60],
    ]
    assert summary["path"].tolist() == [":id", ":value"]
    finished = cli("validate", "graph=g.ttl", "shapes=s.ttl")
    assert "checks.allow" not in finished.err
    assert (finished.status, finished.out.count("sh:minCount 1")) == (1, 1)
    report = rdflib.Graph().parse("results/validate/private/validation.ttl")
    assert len(list(report.subjects(RDF.type, SH.ValidationResult))) == 122
    assert {value.toPython() for value in report.objects(None, SH.value)} == {-12345.678912345}


def test_a_blank_node_is_placed_by_the_path_from_a_named_one(validate):
    more = ":ann :lab [ :result [ :value -1 ] ] . [] a :Lab ; :of :bob ; :value -2 ."
    shapes = NOT_NEGATIVE.replace("sh:targetClass :Patient", "sh:targetSubjectsOf :value")
    places = validate(more, shapes).details.results["place"].str.replace("https://example.org/", "")
    assert set(places) == {"<ann> <lab>/<result>", "<bob> ^<of>"}


@pytest.mark.parametrize(
    ("shapes", "status", "said"),
    [
        (NOT_NEGATIVE, 0, "Conforms: true"),
        (OF_PATIENTS + "sh:class :Other ; sh:severity sh:Info .", 1, "Conforms: false"),
        (NOT_NEGATIVE.replace(":Patient", ":Patiant"), 1, "matched no node"),
        ("", 1, "matched no node"),
        (NOT_NEGATIVE + ':Unused a sh:PropertyShape ; sh:path :id ; sh:minCount "one" .', 2, "ill-formed"),
        (OF_PATIENTS + 'sh:sparql [ sh:select "SELECT $this { $this no:such ?o }" ] .', 2, "cannot be run"),
        (":S sh:targetClass", 2, "s.ttl, line 3"),
    ],
)
def test_the_exit_status(cli, shapes, status, said):
    Path("g.ttl").write_text(PREFIXES + PATIENTS)
    Path("s.ttl").write_text(PREFIXES + shapes)
    finished = cli("validate", "graph=g.ttl", "shapes=s.ttl")
    assert (finished.status, said in finished.out + finished.err) == (status, True)


def test_entailment_is_applied_or_refused(either):
    data = ":ann :pulse -5 . :pulse rdfs:subPropertyOf :value ."
    regime = "<urn:o> sh:entailment <http://www.w3.org/ns/entailment/{}> ."
    assert either(data, NOT_NEGATIVE).passed
    assert not either(data, NOT_NEGATIVE + regime.format("RDFS")).passed
    with pytest.raises(InputError, match="not supported"):
        either(data, NOT_NEGATIVE + regime.format("OWL-Direct"))


def test_entailment_leaves_out_the_vocabulary_and_says_so(validate):
    shapes = f"""<urn:o> sh:entailment <http://www.w3.org/ns/entailment/RDFS> .
        :Patient rdfs:subClassOf :Person .
        {OF_PATIENTS} sh:not [ sh:path <{RDF.type}> ; sh:hasValue :Person ] ."""
    result = validate("", shapes, vocabulary="s.ttl")
    assert (result.passed, "entailment from the vocabulary" in result.verdict) == (True, True)
    assert not validate(":Patient rdfs:subClassOf :Person .", shapes).passed


def test_ill_typed_literals_are_results_and_log_nothing(validate, caplog):
    shapes = OF_PATIENTS + "sh:property [ sh:path :value ; sh:datatype xsd:integer ] ."
    assert len(validate(':ann :value "high"^^xsd:integer .', shapes).details.results) == 1
    assert not caplog.records


def test_an_ambiguous_path_is_read_as_a_sequence(validate):
    path = f"[ <{RDF.first}> :value ; <{RDF.rest}> ( :unit ) ; sh:inversePath :value ]"
    shapes = OF_PATIENTS + f"sh:property [ sh:path {path} ; sh:minCount 1 ] ."
    assert len(validate("", shapes).details.results) == 2


def test_a_severity_of_ones_own_fails(either):
    assert not either("", OF_PATIENTS + "sh:class :Other ; sh:severity :Critical .").passed


def test_rules_run_only_on_request(either):
    shapes = (
        NEEDS_ID + ':S sh:rule [ a sh:TripleRule ; sh:subject sh:this ; sh:predicate :id ; sh:object "x" ] .'
    )
    result = either("", shapes)
    assert (result.passed, "SHACL rules (not run)" in result.not_verified) == (False, True)
    assert either("", shapes, rules=True).passed


@pytest.mark.parametrize(
    "shapes",
    [
        OF_PATIENTS
        + """sh:property [ sh:path :note ; :lang "en" ] .
        :C a sh:ConstraintComponent ; sh:parameter [ sh:path :lang ] ;
            sh:validator [ a sh:SPARQLAskValidator ; sh:ask "ASK { FILTER (lang($value) = $lang) }" ] .""",
        ':S sh:targetNode :ann, :bob ; sh:sparql [ sh:select "SELECT $this { $this :note ?note }" ] .',
    ],
    ids=["component", "target node"],
)
def test_sparql_constraints_give_their_results(either, shapes):
    report = either(':ann :note "gut"@de .', shapes).report
    assert [str(node) for node in report.objects(None, SH.focusNode)] == ["https://example.org/ann"]


def test_literals_keep_their_spelling_beside_a_query(either):
    shapes = (
        OF_PATIENTS
        + """sh:property [ sh:path :dose ; sh:in (0.5 1.0) ] ;
        sh:sparql [ sh:select "SELECT $this { $this :absent ?x }" ] ."""
    )
    assert either(":ann :dose 1.0 .", shapes).passed
    assert not either(":ann :dose 1.5 .", shapes).passed


def test_an_import_is_named_and_its_remedy_works(either, caplog):
    importing = NOT_NEGATIVE + "<urn:own> owl:imports <urn:other> ."
    result = either("", importing)
    assert (result.passed, "owl:imports" in result.verdict, "shapes=[" in caplog.text) == (True, True, True)
    Path("other.ttl").write_text(PREFIXES + "<urn:other> a owl:Ontology ." + NEEDS_ID.replace(":S ", ":T "))
    result = either("", importing, shapes=["s.ttl", "other.ttl"])
    assert (result.passed, "owl:imports" in result.verdict) == (False, False)


def test_a_subclass_of_the_shapes_file_is_named_and_its_remedy_works(validate, caplog):
    data, shapes = ":cy a :Child ; :value -1 .", NOT_NEGATIVE + ":Child rdfs:subClassOf :Patient ."
    result = validate(data, shapes)
    assert (result.passed, "subclasses" in result.verdict, ":Child" in caplog.text) == (True, True, True)
    result = validate(data, shapes, vocabulary="s.ttl")
    assert (result.passed, result.not_verified) == (False, [])


def test_the_w3c_suite(shared, monkeypatch):
    # The syntax check would take most of the time, and has tests of its own.
    monkeypatch.setattr("cohortkg.checks.shacl.files._MAX_SYNTAX_TRIPLES", 0)
    suite = rdflib.Namespace("http://www.w3.org/ns/shacl-test#")
    manifest = rdflib.Namespace("http://www.w3.org/2001/sw/DataAccess/tests/test-manifest#")
    count, differing = 0, []
    for path in sorted((shared / "standards/shacl-tests").rglob("*.ttl")):
        if re.search(r"SERVICE <|owl:imports", path.read_text()):
            continue
        graph = rdflib.Graph().parse(path)
        for test in graph.subjects(RDF.type, suite.Validate):
            action, report = graph.value(test, manifest.action), graph.value(test, manifest.result)
            data, shapes = (
                url2pathname(urlparse(graph.value(action, p)).path)
                for p in (suite.dataGraph, suite.shapesGraph)
            )
            expected = "refused"
            if report != suite.Failure:
                expected = (
                    graph.value(report, SH.conforms).toPython(),
                    len(list(graph.objects(report, SH.result))),
                )
            try:
                result = cohortkg.validate(data, shapes=shapes)
                found = result.passed, len(list(result.report.objects(None, SH.result)))
            except InputError:
                found = "refused"
            count += 1
            differing += [(path.name, expected, found)] * (found != expected)
    # pySHACL does not pre-bind $shapesGraph, which the standard leaves optional.
    assert (count, differing) == (118, [("shapesGraph-001.ttl", (False, 1), "refused")])
