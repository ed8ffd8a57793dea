"""Graphs from files, checked through the library."""

import pytest
from rdflib.namespace import SH

from cohortkg.checks import Checks, verify, verify_graph
from cohortkg.errors import InputError
from cohortkg.graph import build_graph, write_graph
from cohortkg.graph.reading import read_graph
from cohortkg.template import load_template, shipped_templates

PREFIXES = """@prefix : <https://example.org/> . @prefix xsd: <http://www.w3.org/2001/XMLSchema#> .
@prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> . @prefix sh: <http://www.w3.org/ns/shacl#> .
@prefix fhir: <http://hl7.org/fhir/> .
@prefix sphn: <https://biomedit.ch/rdf/sphn-schema/sphn#> . @prefix owl: <http://www.w3.org/2002/07/owl#> .
"""
TWO = """
:ann a :Patient ; :site :clinic ; :admitted "2024-01-01T08:00:00Z"^^xsd:dateTime .
:bob a :Patient ; :site :clinic ; :admitted "2024-06-01T08:00:00Z"^^xsd:dateTime .
:e1 :of :ann ; :site :clinic ; :at "2024-01-01T09:00:00Z"^^xsd:dateTime ; :result [ :value 1.5 ; :unit :mg ] .
:e2 :of :bob ; :site :clinic ; :at "2024-06-02T07:00:00Z"^^xsd:dateTime ; :result [ :value 2.5 ; :unit :mg ] .
:mg rdfs:label "milligram" ; a :Unit .
"""


@pytest.fixture
def check(tmp_path):
    def run(text, shapes=None, **options):
        (tmp_path / "graph.ttl").write_text(PREFIXES + text)
        if shapes is not None:
            (tmp_path / "shapes.ttl").write_text(PREFIXES + shapes)
            options["checks"] = Checks(shapes=(tmp_path / "shapes.ttl",))
        return verify_graph(read_graph(tmp_path / "graph.ttl"), **{"patient_class": ":Patient", **options})

    return run


def row(result, path):
    (found,) = result.paths[result.paths["path"] == path].itertuples(index=False)
    return found[1:]


def problems(result):
    return [(finding.problem, finding.features) for finding in result.findings]


def test_each_path_has_its_hops_and_descriptions_need_no_layer(check):
    result = check(TWO)
    assert (result.findings, result.layers, result.patients) == ([], 3, 2)
    assert row(result, "^:of/:result/:value") == ("values", 3, 2, 2, "reached")
    assert row(result, "^:of/:result/:unit/rdfs:label") == ("texts", 4, 1, 0, "(too far)")


def test_too_few_layers_are_named_by_path_and_counted(check):
    result = check(TWO, layers=2)
    assert (
        "values lie 3 hops from the patient, and the model has 2 layers",
        ("^:of/:result/:value",),
    ) in problems(result)
    (count,) = (count for count in result.shapes if count.check == "reach")
    assert count.failing == 4 == len(list(result.report.objects(None, SH.result)))


def test_counts_go_beyond_the_examples(check):
    result = check("".join(f":p{i} a :Patient ; :has [ :value {i} ] ." for i in range(40)), layers=1)
    assert [(count.examined, count.failing) for count in result.shapes if count.check == "reach"] == [
        (80, 40)
    ]


def test_inward_edges_block_the_published_direction(check):
    result = check(TWO, direction="published")
    assert row(result, "^:of/:at")[-1] == "wrong direction"
    assert row(result, ":admitted")[-1] == "reached"
    assert all("object to subject" in finding.problem for finding in result.findings)


def test_a_shared_node_does_not_link_a_loose_record_to_a_patient(check):
    result = check(TWO + ":e3 :site :clinic ; :result [ :value 3 ] .")
    assert ("values are not linked to any patient", (":value",)) in problems(result)


def test_one_loose_event_is_noticed_by_its_class(check):
    events = ":ann a :Patient . :e1 a :Event ; :of :ann ; :code :a . :e2 a :Event ; :code :b ."
    assert problems(check(events)) == [("codes are not linked to any patient", (":code",))]


def test_a_dataset_node_neither_shortens_paths_nor_shares_records(check):
    result = check(TWO + ':all :has :ann, :bob, :e1, :e2 ; :made "2030-01-01"^^xsd:date .', layers=3)
    assert row(result, "^:of/:result/:value") == ("values", 3, 2, 2, "reached")
    assert result.findings == []


def test_a_value_on_a_shared_node_must_still_arrive(check):
    result = check(":ann a :Patient ; :age :q54 . :bob a :Patient ; :age :q54 . :q54 :value 54 .", layers=1)
    assert [features for _, features in problems(result)] == [(":age/:value",)]


def test_a_long_list_is_too_far_and_not_spelled_out(check):
    result = check(f":ann a :Patient ; :series ( {'1.5 ' * 300}) .")
    assert result.layers == 16
    assert result.paths["hops"].max() == 301
    assert {finding.problem for finding in result.findings} == {
        f"{held} lie over 16 hops from the patient" for held in ("values", "codes")
    }


@pytest.mark.parametrize(
    ("leak", "terms"),
    [
        (":bob :hasOutcome 2 .", ()),
        (":bob :is :BadOutcome .", ()),
        (":bob :end [ a :InHospital ] . :InHospital rdfs:subClassOf sphn:Death .", ()),
        (":dead :member :bob .", (":dead",)),
        (":bob :y 1 .", ("https://example.org/y",)),
        (':bob :left "AMA" .', ('"AMA"',)),
    ],
)
def test_outcomes_are_found_with_their_patient(check, leak, terms):
    (finding,) = check(TWO + leak, checks=Checks(outcome_terms=terms)).findings
    assert (finding.check, finding.patients) == ("leakage", ("<https://example.org/bob>",))
    assert "bob" not in "".join(finding.features)


def test_an_outcome_node_per_patient_gives_few_findings(check):
    result = check("".join(f":p{i} a :Patient ; :end :outcome{i} ." for i in range(80)))
    assert len(result.findings) < 10
    assert len({patient for finding in result.findings for patient in finding.patients}) == 80


def test_an_ontology_that_only_declares_an_outcome_leaks_nothing(check):
    ontology = """sphn:Death a owl:Class ; rdfs:label "Death" ;
        rdfs:subClassOf [ owl:onProperty sphn:hasDeathDate ; owl:minCardinality 1 ] ."""
    assert check(TWO + ontology).findings == []


def test_patients_may_be_blank_or_of_a_subclass(check):
    result = check("[] a :Child ; :hasOutcome 1 . [] a :Patient ; :age 2 . :Child rdfs:subClassOf :Patient .")
    assert result.patients == 2
    assert [len(finding.patients) for finding in result.findings] == [1]


def test_a_landmark_in_hours_starts_at_each_patients_admission(check):
    assert check(TWO, landmark=24, admission=":admitted").findings == []
    (finding,) = check(TWO, landmark=23, admission=":admitted").findings
    assert (finding.features, finding.patients) == ((":at",), ("<https://example.org/bob>",))
    unadmitted = TWO + ':cy a :Patient ; :at "1999-01-01"^^xsd:date .'
    (finding,) = check(unadmitted, landmark=24, admission=":admitted").findings
    assert finding.patients == ("<https://example.org/cy>",)


def test_one_instant_holds_for_everyone_but_not_for_the_dataset(check):
    dated = TWO + ':export :site :clinic ; :on "2030"^^xsd:gYear .'
    assert check(dated, landmark="2024-07-01").findings == []
    assert check(dated, landmark="2024-06-01T12:00:00Z").findings[0].features == (":at",)


def test_a_landmark_that_meets_no_time_is_no_pass(check):
    (finding,) = check(':ann a :Patient ; :at "last spring" .', landmark="2024-01-01").findings
    assert "no record holds a time" in finding.problem


@pytest.mark.parametrize("spelling", ["{}-01-01", "{}-01-01 08:00", "{}-01-01T08:00:00.5+01:00"])
def test_times_in_plain_strings_are_held_to_the_landmark(check, spelling):
    early, late = (TWO + f':e1 :noted "{spelling.format(year)}" .' for year in (2023, 2030))
    assert check(early, landmark="2025-01-01").findings == []
    assert [finding.features for finding in check(late, landmark="2025-01-01").findings] == [(":noted",)]


def test_numbers_in_plain_strings_are_no_values(check):
    text = ':ann a :Patient ; :patientId "17" ; :result [ :code "0117" ; :value "5.4" ] .'
    ((problem, paths),) = problems(result := check(text))
    assert ("no value would reach a model as a number" in problem, paths) == (True, (":result/:value",))
    assert row(result, ":result/:value")[0] == "numbers as text"
    mixed = check(text + ":ann :age 54 .")
    assert mixed.findings == []
    assert any(":result/:value" in gap for gap in mixed.not_verified)


def test_what_could_not_be_checked_is_listed(check):
    assert {"times (no landmark)", "proxies and accounting (no cohort)"} < set(check(TWO).not_verified)
    thorough = check(TWO, landmark="2025-01-01", checks=Checks(outcome_terms=(":relapse",)))
    assert thorough.not_verified == ["proxies and accounting (no cohort)"]
    assert (thorough.findings, thorough.absent_terms) == ([], [":relapse"])


@pytest.mark.parametrize("slip", [":wenthome", ":went_home", ":wentHom", "sphn:wentHome", "urn:x:wentHome"])
def test_a_near_miss_of_an_outcome_term_shows_the_match(check, slip):
    with pytest.raises(InputError, match="but the graph has :wentHome"):
        check(TWO + ":bob :wentHome true .", checks=Checks(outcome_terms=(slip,)))


@pytest.mark.parametrize(
    "statement",
    [
        ":bob :status [ a sphn:VitalStatus ] .",
        ":bob :role [ :refersTo [ a <http://semanticscience.org/resource/SIO_010058> ] ] .",
        ":bob :role [ a <http://purl.obolibrary.org/obo/NCIT_C81239> ] .",
        ":bob fhir:deceased [ fhir:v true ] .",
        ':bob fhir:Patient.deceasedDateTime [ fhir:value "2024-06-09" ] .',
        ':e2 fhir:Encounter.hospitalization.dischargeDisposition [ fhir:code "exp" ] .',
        ':e2 fhir:code [ fhir:v "419099009" ] .',
        ':e2 :code "SNOMED//419620001" .',
        ":e2 :code <https://loinc.org/rdf/69453-9> .",
        ":e2 :code [ a <http://snomed.info/id/419099009> ] .",
        ":e2 :code <http://purl.bioontology.org/ontology/SNOMEDCT/397709008> .",
        ':e2 :codeString "MEDS_DEATH//HOSPITAL" .',
        "[] a <https://w3id.org/omop/ontology/Death> ; :has_person :bob .",
        ':e2 :observation_concept_id "4306655"^^xsd:int .',
        ":e2 :concept <https://athena.ohdsi.org/search-terms/terms/434489> .",
        ":e2 :discharged_to_concept_id 8536 .",
        ':bob :dateOfDeath "2024-06-09"^^xsd:date .',
        ":bob :HOSPITAL_EXPIRE_FLAG 1 .",
        ':bob :state "Deceased"@en .',
        ':bob a :C17 . :C17 rdfs:label "Dead (finding)" .',
    ],
)
def test_each_way_of_saying_that_a_patient_died_is_refused(check, statement):
    findings = check(TWO + statement).findings
    assert {(f.check, f.patients) for f in findings} == {("leakage", ("<https://example.org/bob>",))}
    assert Checks(allow=sum((finding.features for finding in findings), ())).sift(findings)[0] == []


@pytest.mark.parametrize(
    "statement",
    [
        ":e2 :deadSpaceFraction 0.3 ; :expiredTidalVolume 480 ; :diet :lowSalt ; :deadline 3 .",
        ":bob :motherDied true ; :predictedMortality 0.2 .",
        ":e2 :platelets 434489 ; :code <http://snomed.info/id/1419099009> .",
        ':e2 :note "Fears death. Her father died young." ; a :VaginalDischarge .',
        ":e2 :sample <urn:uuid:0b1c2d3e-dead-4f50-8a6b-7c8d9e0f1a2b> .",
    ],
)
def test_terms_that_only_resemble_a_death_pass(check, statement):
    assert check(TWO + statement).findings == []


@pytest.mark.parametrize("text", ["", TWO.replace(":Patient", "<http://example.org/Patient>")])
def test_a_graph_without_patients_is_no_pass(check, text):
    (finding,) = check(text).findings
    assert "matched no node" in finding.problem
    assert ("<http://example.org/Patient>" if text else "none") in finding.remedy


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"landmark": 24}, "needs admission="),
        ({"landmark": "tomorrow"}, "is not a time"),
        ({"landmark": -1, "admission": ":admitted"}, "positive"),
        ({"admission": ":admitted"}, "goes with a landmark"),
        ({"landmark": 24, "admission": ":admited"}, "no triple"),
        ({"landmark": 24, "admission": ":site"}, "is not a time"),
        ({"patient_class": "typo:Patient"}, "prefixes"),
        ({"patient_class": "https://example.org/a b"}, "whole IRI"),
        ({"shapes": ":A sh:targetClass"}, "shapes.ttl, line"),
        ({"shapes": ":A sh:targetClass :Patient ; sh:property [ sh:minCount 1 ] ."}, "cannot be run"),
        ({"shapes": ':A sh:targetClass :Patient ; sh:sparql [ sh:select "SELECT oops" ] .'}, "cannot be run"),
        (
            {"shapes": ':A sh:targetNode :ann ; sh:sparql [ sh:select "SELECT * FROM <urn:x> {}" ] .'},
            "nothing is fetched",
        ),
        (
            {
                "shapes": """:A a sh:NodeShape ;
                sh:target [ a sh:SPARQLTarget ; sh:select "SELECT * { SERVICE <urn:x> {} }" ] ."""
            },
            "SERVICE",
        ),
    ],
)
def test_mistakes_are_explained(check, options, message):
    with pytest.raises(InputError, match=message):
        check(TWO, **options)


@pytest.mark.parametrize(
    "query", ["", ':A sh:sparql [ sh:select "SELECT $this { $this <urn:none> ?values }" ] .']
)
def test_own_shapes_see_datatypes_as_written_and_follow_no_import(check, tmp_path, query):
    (other := tmp_path / "other.ttl").write_text(PREFIXES + ":B sh:targetClass :Patient ; sh:class :No .")
    shapes = f""":A sh:targetClass :Patient ; sh:property [ sh:path :age ; sh:datatype xsd:int ] .
        <urn:own> owl:imports <{other.as_uri()}> . {query}"""
    result = check(':ann a :Patient ; :age "5"^^xsd:int . :bob a :Patient ; :age 5 .', shapes)
    (finding,) = result.findings
    assert "A fails on 1 of its nodes, such as <https://example.org/bob>" in finding.problem


@pytest.mark.parametrize("name", shipped_templates())
@pytest.mark.slow
def test_a_built_graph_passes_at_the_depth_that_its_cohort_needs(stays, tmp_path, name):
    cohort, template = stays.cohort.select_patients(range(4)), load_template(name)
    write_graph(build_graph(cohort, template), tmp_path / "graph.nq")
    landmark = None if "time" in template.manifest.omits else cohort.landmark
    result = verify_graph(read_graph(tmp_path / "graph.nq"), template=template, landmark=landmark)
    assert (result.findings, result.patients) == ([], 4)
    assert result.layers == verify(cohort, template).layers
