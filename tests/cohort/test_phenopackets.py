import gzip
import json
from collections import Counter

import pytest

from cohortkg import load_phenopackets
from cohortkg.errors import InputError
from cohortkg.ontology import CodeAncestors


def term(name, label=""):
    return {"id": name, "label": label}


def case(name, *findings, disease="OMIM:1", papers=("PMID:1",), **more):
    """A finding that starts with a minus is excluded."""
    return {
        "id": name,
        "phenotypicFeatures": [{"type": term(f.lstrip("-")), "excluded": f[0] == "-"} for f in findings],
        "diseases": [{"term": term(disease, f"Disease {disease[-1]}")}] if disease else [],
        "metaData": {"externalReferences": [{"id": paper} for paper in papers]},
        **more,
    }


def solved(disease, gene, status="CAUSATIVE"):
    variant = {"variationDescriptor": {"geneContext": {"valueId": f"HGNC:{gene}", "symbol": gene}}}
    found = [{"interpretationStatus": status, "variantInterpretation": variant}]
    return [
        {"progressStatus": "SOLVED", "diagnosis": {"disease": term(disease), "genomicInterpretations": found}}
    ]


@pytest.fixture
def load(tmp_path):
    def from_documents(*documents, **settings):
        (tmp_path / "cases.jsonl").write_text("".join(json.dumps(one) + "\n" for one in documents))
        return load_phenopackets(tmp_path / "cases.jsonl", **settings)

    return from_documents


def test_what_a_case_says(load, observed, caplog):
    def measured(unit, **value):
        return {"assay": term("LOINC:1-1"), "value": {"quantity": {"unit": term(unit), **value}}}

    pressure = {
        "typedQuantities": [{"type": term("NCIT:1"), "quantity": {"unit": term("UCUM:kPa"), "value": 16}}]
    }
    dataset = load(
        case(
            "a",
            *("HP:1", "HP:1", "-HP:2", "OMIM:1"),
            subject={"sex": "FEMALE", "timeAtLastEncounter": {"age": {"iso8601duration": "P2Y6M"}}},
            measurements=[
                *[measured("UCUM:g", value=2), measured("UCUM:g"), measured("UCUM:mg", value=5)],
                {"assay": term("LOINC:2-2"), "value": {"ontologyClass": term("NCIT:2")}},
                {"assay": term("LOINC:3-3"), "complexValue": pressure},
            ],
            interpretations=solved("OMIM:1", "ABC"),
        ),
        {
            "id": "b",
            "subject": {"sex": 2},
            "phenotypic_features": [{"type": term("HP:1"), "negated": True}],
            "diseases": [{"term": term("OMIM:1"), "excluded": True}, {"term": term("OMIM:2", "Second")}],
        },
        excluded_findings=True,
    )
    assert observed(dataset) == {
        *[("a", "sex", "female"), ("a", "age", 2.5), ("a", "HP:1"), ("a", "HP:2 excluded")],
        *[("a", "LOINC:1-1 [g]", 2), ("a", "LOINC:1-1 [g]", 0), ("a", "LOINC:1-1 [mg]", 5)],
        *[("a", "LOINC:2-2 (answer)", "NCIT:2"), ("a", "NCIT:1 [kPa]", 16)],
        *[("b", "sex", "male"), ("b", "HP:1 excluded")],
    }
    assert (dataset.outcome.classes, dataset.outcome.labels.tolist()) == (("OMIM:1", "Second"), [0, 1])
    assert list(dataset.cleaning.values()) == [1, 1, 1]
    assert "LOINC:1-1 [mg] at" in caplog.text


def test_excluded_findings_are_no_features_of_a_prediction_by_default(load, observed):
    dataset = load(case("a", "HP:1", "-HP:2"))
    assert observed(dataset) == {("a", "HP:1")}
    assert dataset.cleaning == {"excluded findings, which may be chosen by the diagnosis: left out": 1}
    assert ("a", "HP:2 excluded") in observed(load(case("a", "HP:1", "-HP:2"), outcome=None))


def test_an_excluded_finding_does_not_pass_up(load, tmp_path):
    (tmp_path / "hp.obo").write_text("[Term]\nid: HP:1\n\n[Term]\nid: HP:2\nis_a: HP:1\n")
    cohort = load(case("a", "HP:2"), case("b", "-HP:2"), excluded_findings=True).cohort
    ancestors = CodeAncestors(files=[tmp_path / "hp.obo"]).meanings(cohort, None, "none", 0).ancestors
    assert {name: above for (name, _), above in ancestors.items() if above} == {"HP:2": ["HP:1"]}


def test_cases_that_share_a_publication_or_family_are_one_group(load):
    documents = [
        {"members": [case("a", papers=["P:1"]), case("b", papers=["P:1", "P:2"])]},
        *[case("c", papers=["P:2"]), case("d", papers=[]), case("e", papers=[])],
        {"proband": case("f", papers=[]), "relatives": [case("g", papers=[])]},
    ]
    assert load(*documents).groups.tolist() == [0, 0, 0, 1, 2, 3, 3]
    assert load(*documents, group="family").groups.tolist() == [0, 1, 2, 3, 4, 5, 5]
    assert load(*documents, group=None).groups is None


def test_the_flow_and_the_gene_as_outcome(load):
    documents = [
        case("a", interpretations=solved("OMIM:1", "ABC")),
        case("b", papers=["P:2"], interpretations=solved("OMIM:1", "DEF", "CANDIDATE")),
        *[case("c", disease=None), case("d", interpretations=solved("OMIM:1", "A") + solved("OMIM:2", "B"))],
        *[case("e", disease="OMIM:3"), case("f", disease="OMIM:4"), case("g", disease="OMIM:4")],
    ]
    dataset = load(*documents, documents[0], min_cases=2, min_publications=2)
    assert (dataset.cohort.patients, [step.patients for step in dataset.exclusions]) == (
        ("a", "b"),
        [1, 1, 1, 2],
    )
    genes = load(*documents, outcome="gene")
    assert (genes.cohort.patients, genes.outcome.classes) == (("a",), ("ABC",))


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (case("a", "HP:2"), "Two different phenopackets .* line 1 and .* line 2"),
        (case("b", "seizure"), r"line 2 is not a valid phenopacket\. At phenotypicFeatures\.0\.type\.id"),
        (case("b", subject={"timeAtLastEncounter": {"age": {"iso8601duration": "3"}}}), "such as P3Y2M"),
        ({"members": [case("b"), 5]}, "line 2, members, item 2 is not"),
    ],
)
def test_bad_input(load, second, message):
    with pytest.raises(InputError, match=message):
        load(case("a"), second)


@pytest.mark.slow
def test_the_phenopacket_store_agrees_with_plain_json(shared):
    file = shared / "data/phenopackets/phenopackets.jsonl.gz"
    dataset = load_phenopackets(file, min_cases=20, min_publications=5, excluded_findings=True)
    kept = set(dataset.cohort.patients)
    cases = [
        one for one in map(json.loads, gzip.decompress(file.read_bytes()).splitlines()) if one["id"] in kept
    ]

    assert (len(kept), len(dataset.outcome.classes)) == (2775, 44)
    assert len(set(dataset.groups)) == len({one["metaData"]["externalReferences"][0]["id"] for one in cases})
    assert sorted(Counter(dataset.outcome.labels).values()) == sorted(
        Counter(one["diseases"][0]["term"]["id"] for one in cases).values()
    )
    rows = dataset.cohort.to_frame().query("feature.str.startswith('HP:')")
    assert set(zip(rows["patient"], rows["feature"], strict=True)) == {
        (one["id"], finding["type"]["id"] + " excluded" * finding.get("excluded", False))
        for one in cases
        for finding in one.get("phenotypicFeatures", ())
    }
