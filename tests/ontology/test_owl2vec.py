import os
import subprocess
import sys

import numpy as np
import pytest

from cohortkg.cohort import Code, Feature
from cohortkg.errors import InputError
from cohortkg.ontology import OWL2Vec, documents
from cohortkg.ontology.documents import sentences_of, walks_of
from cohortkg.ontology.interface import centred
from cohortkg.ontology.neighbours import neighbours
from cohortkg.ontology.projection import Projection, project
from cohortkg.template import load_template
from cohortkg.template.ontology import read_ontology
from cohortkg.template.parsing import local_name

pytest.importorskip("owlready2")
pytest.importorskip("gensim")

PREFIXES = """
@prefix : <https://example.org/> .
@prefix owl: <http://www.w3.org/2002/07/owl#> .
@prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
"""
SOME = "[ a owl:Restriction ; owl:onProperty :r ; owl:someValuesFrom :B ]"
SPHN = "https://biomedit.ch/rdf/sphn-schema/sphn#"
VITAL_SIGNS = ("BloodPressure", "BodyTemperature", "HeartRate", "OxygenSaturation", "RespiratoryRate")


@pytest.fixture
def projected(tmp_path):
    def of(turtle):
        (tmp_path / "own.ttl").write_text(PREFIXES + turtle)
        return project([tmp_path / "own.ttl"])

    return of


def short(tokens):
    return " ".join(map(local_name, tokens))


@pytest.mark.parametrize(
    ("turtle", "expected"),
    [
        (":A rdfs:subClassOf :B, owl:Thing ; a owl:Class .", "A subClassOf B"),
        (":A rdfs:subClassOf :B . :B rdfs:subClassOf :A .", "A subClassOf B, B subClassOf A"),
        (":x a :A, owl:NamedIndividual .", "x type A"),
        (":A owl:equivalentClass :B .", "A subClassOf B, B subClassOf A"),
        (":x owl:sameAs :y .", "x sameAs y, y sameAs x"),
        (f":A rdfs:subClassOf {SOME} .", "A r B"),
        (f":A owl:equivalentClass {SOME.replace('some', 'all')} .", "A r B"),
        (f"{SOME} rdfs:subClassOf :A .", "A r B"),
        (":A rdfs:subClassOf [ a owl:Restriction ; owl:onProperty :r ; owl:onClass :B ;"
         " owl:minQualifiedCardinality 2 ] .", "A r B"),
        (":A rdfs:subClassOf [ a owl:Restriction ; owl:onProperty :r ; owl:maxCardinality 1 ] .", ""),
        (f":A rdfs:subClassOf {SOME.replace(':B', '[ a owl:Class ; owl:unionOf (:B :C) ]')} .",
         "A r B, A r C"),
        (f":A rdfs:subClassOf [ a owl:Class ; owl:intersectionOf (:C {SOME}) ] .", "A r B, A subClassOf C"),
        (":A rdfs:subClassOf [ a owl:Class ; owl:complementOf :B ] .", ""),
        (":r a owl:ObjectProperty ; rdfs:domain [ a owl:Class ; owl:unionOf (:A :C) ] ; rdfs:range :B .",
         "A r B, C r B"),
        (":r a owl:ObjectProperty ; owl:inverseOf :s ; owl:equivalentProperty :t . :x :r :y .",
         "x r y, x t y, y s x"),
        (f":A rdfs:subClassOf {SOME} . :r rdfs:domain :C .", "A r B, A subClassOf C"),
        (":r a owl:ObjectProperty ; rdfs:range :C . :x :r :y .", "x r y, y type C"),
        (':A rdfs:label "one"@en, "eins"@de ; rdfs:comment "two" .', 'A label "one, A comment "two'),
    ],
)  # fmt: skip
def test_each_rule_of_the_projection(projected, turtle, expected):
    edges = set(filter(None, expected.split(", ")))
    inverse = {"subClassOf": "superClassOf", "type": "typeOf"}
    edges |= {f"{o} {inverse[p]} {s}" for s, p, o in map(str.split, edges) if p in inverse}
    assert set(map(short, projected(turtle).edges)) == edges


def test_an_ontology_brings_in_no_other_file_and_no_code(projected, tmp_path, monkeypatch):
    (tmp_path / "named_by_an_ontology.py").write_text("")
    monkeypatch.syspath_prepend(tmp_path)
    module = "http://www.lesfleursdunormal.fr/static/_downloads/owlready_ontology.owl#python_module"
    said = f'owl:imports <{(tmp_path / "absent.owl").as_uri()}> ; <{module}> "named_by_an_ontology"'
    found = projected(
        f":own a owl:Ontology ; {said} . [] a owl:Ontology ; {said} . :A rdfs:subClassOf {SOME} ."
    )
    assert set(map(short, found.edges)) == {"A r B"}
    assert "named_by_an_ontology" not in sys.modules


def test_an_incomplete_restriction_is_refused_by_file(projected):
    with pytest.raises(InputError, match=r"own\.ttl is not valid OWL"):
        projected(":A rdfs:subClassOf [ a owl:Restriction ; owl:someValuesFrom :B ] .")


@pytest.mark.parametrize(
    ("depth", "expected"),
    [
        (2, "a p b, b q a, b q c"),
        (3, "a p b q, b q a p, b q c"),
        (4, "a p b q a, a p b q c, b q a p b, b q c"),
    ],
)
def test_every_walk_is_listed_and_counted_beforehand(monkeypatch, depth, expected):
    graph, walks = Projection({("a", "p", "b"), ("b", "q", "a"), ("b", "q", "c")}), expected.split(", ")
    monkeypatch.setattr(documents, "MAX_WALKS", len(walks))
    assert [" ".join(walk) for walk in walks_of(graph, depth)] == walks
    monkeypatch.setattr(documents, "MAX_WALKS", len(walks) - 1)
    with pytest.raises(InputError, match=f"would list {len(walks)} walks"):
        walks_of(graph, depth)


def test_sentences_are_given_as_iris_and_as_words(projected):
    axiom = SOME.replace(":r", ":hasPart")
    found = projected(f':A rdfs:label "Left Lung" ; rdfs:comment "It breathes." ; rdfs:subClassOf {axiom} .')
    assert set(map(short, sentences_of(found, 3))) >= {
        "A hasPart B",
        "A SubClassOf hasPart some B",
        "left lung has part b",
        "left lung it breathes",
    }


def test_codes_of_one_family_lie_together_by_their_iris_alone(cohort_of):
    codes = [
        Code("ATC", f"{family}{number:02d}") for family in ("C08CA", "N02AA", "J01DD") for number in range(4)
    ]
    cohort = cohort_of(*(Feature(f"x{i}", "event", "drug", code=code) for i, code in enumerate(codes)))
    terms = [f"<{code.iri}>" for code in codes]
    vectors = centred(OWL2Vec(vector="iri").vectors(terms, cohort, load_template("sphn"), "none", 0))
    distances = np.linalg.norm(vectors[:, None] - vectors, axis=2) + 9 * np.eye(len(codes))
    # By chance 3 of 11 would. Which few miss depends on the seed and on the shipped vocabularies.
    assert (distances.argmin(axis=1) // 4 == np.arange(len(codes)) // 4).mean() > 0.8


def test_nodes_outside_the_ontology_are_reported(cohort_of, caplog):
    cohort = cohort_of(Feature("x1", "event"), Feature("cough", "event"), Feature("x2", "event", "drug"))
    template, arm = load_template("bipartite"), OWL2Vec(epochs=1)
    assert arm.coverage(cohort, template, "none").gaps == (
        "2 of 6 shared nodes have no vector, and start from random ones",
        "2 of 6 shared nodes lie outside the ontology, and go by their labels' words alone",
    )
    assert "feature/x1" in caplog.text
    terms = [f"<https://cohortkg.example/feature/{name}>" for name in ("x1", "cough", "x2")]
    halves = arm.vectors(terms, cohort, template, "none", 0).reshape(3, 2, -1)
    assert halves.any(axis=2).tolist() == [[False, False], [False, True], [True, False]]


def test_two_processes_give_the_same_vectors_and_two_seeds_do_not(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "own.ttl").write_text(
        PREFIXES + f":A rdfs:subClassOf :C, {SOME}, {SOME.replace(':B', ':D')} ."
    )
    script = """
from hashlib import sha256
from cohortkg.cohort.synthetic import generate_stays
from cohortkg.ontology import OWL2Vec
from cohortkg.template import load_template
arm, cohort = OWL2Vec(files=["own.ttl"], epochs=1), generate_stays(20).cohort
for seed in (0, 1):
    vectors = arm.vectors(["<https://example.org/A>"], cohort, load_template("sphn"), "none", seed)
    print(sha256(vectors).hexdigest())
"""
    # This process has another order of sets, as its hashes are seeded at random.
    other = subprocess.check_output([sys.executable, "-c", script], env=os.environ | {"PYTHONHASHSEED": "1"})
    exec(script, {})
    assert capsys.readouterr().out == other.decode()
    assert len(set(other.split())) == 2


@pytest.mark.slow
def test_the_vital_signs_of_the_released_sphn_schema_lie_together(shared, ward):
    schema = shared / "standards/sphn/2024.2/sphn_rdf_schema.ttl"
    names = (iri.removeprefix(SPHN) for iri in read_ontology(schema).entries if iri.startswith(SPHN))
    others = [name for name in names if name[0].isupper() and not name.startswith(VITAL_SIGNS)]
    terms = [f"<{SPHN}{name}>" for name in (*VITAL_SIGNS, *others)]
    # By IRI alone, so that no word of a label helps; with two epochs of the usual ten, to be quick.
    arm = OWL2Vec(files=(schema,), vector="iri", epochs=2)
    vectors = centred(arm.vectors(terms, ward, load_template("sphn"), "none", 0))
    vectors = vectors[vectors.any(axis=1)]
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    cosines = vectors[:5] @ vectors.T
    assert len(vectors) > 150
    assert (cosines[:, :5].min(axis=1) > np.median(cosines[:, 5:], axis=1)).all()


def test_a_templates_own_ontology_is_used_and_an_edit_of_it_is_a_new_run(ward, tmp_path):
    from cohortkg.models.catalogue import default_model
    from cohortkg.sweep.runs import Run

    (tmp_path / "template.yaml").write_text("format: 1\nextends: sphn\nontology: [own.ttl]\n")
    keys = set()
    for label in ("Heart", "Lung"):
        (tmp_path / "own.ttl").write_text(PREFIXES + f':A rdfs:label "{label}" ; rdfs:subClassOf :B .')
        template, arm = load_template(tmp_path), OWL2Vec(epochs=1)
        keys.add(Run(model=default_model("rgcn"), schema=template, ontology=arm).information)
        assert set(neighbours(arm, ward, template, of=["example.org/A"], whole_ontology=True)["label"]) == {
            label
        }
    assert len(keys) == 2
