import gzip

import pytest

from cohortkg.cohort import Code
from cohortkg.cohort.hierarchy import load_hierarchy
from cohortkg.errors import InputError

PREFIXES = """
@prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> . @prefix owl: <http://www.w3.org/2002/07/owl#> .
@prefix skos: <http://www.w3.org/2004/02/skos/core#> . @prefix obo: <http://purl.obolibrary.org/obo/> .
@prefix in: <http://www.geneontology.org/formats/oboInOwl#> . @prefix dct: <http://purl.org/dc/terms/> .
@prefix : <https://a.example/xy/> .
"""
# 4 is under 2 and 3, which are under 1. 5 was replaced by 4, and 6 was merged into 2.
FILES = {
    "a.obo": """format-version: 1.2\n
[Term]\nid: XY:1\n
[Term]\nid: XY:2\nis_a: XY:1 ! one\nalt_id: XY:6\n
[Term]\nid: XY:3\nis_a: XY:1\nrelationship: part_of XY:2\n
[Term]\nid: XY:4\nis_a: XY:2\nis_a: XY:3\n
[Term]\nid: XY:5\nis_obsolete: true\nreplaced_by: XY:4\nconsider: XY:9\n""",
    "owl.ttl": f"""{PREFIXES}
obo:XY_1 a owl:Class ; rdfs:subClassOf owl:Thing .
obo:XY_2 rdfs:subClassOf obo:XY_1 ; in:hasAlternativeId "XY:6" .
obo:XY_3 rdfs:subClassOf obo:XY_1, [ owl:onProperty :partOf ; owl:someValuesFrom obo:XY_2 ] .
obo:XY_4 rdfs:subClassOf obo:XY_2, obo:XY_3 .
obo:XY_5 owl:deprecated true ; obo:IAO_0100001 obo:XY_4 .""",
    "skos.ttl": f"""{PREFIXES}
:top skos:notation "1" ; skos:narrower :2, :3 .
:4 skos:broader :2, :3 . :5 dct:isReplacedBy :4 . :6 dct:isReplacedBy :2 .""",
}


@pytest.mark.parametrize("name", FILES)
def test_each_format_gives_the_same_ancestors(tmp_path, name):
    (file := tmp_path / f"{name}.gz").write_bytes(gzip.compress(FILES[name].encode()))
    found = load_hierarchy([file]).ancestors([*(Code("XY", n) for n in "34567"), Code("Other", "4")])
    assert {str(code): sorted(map(str, above)) for code, above in found.items() if above} == {
        "XY:3": ["XY:1"],
        "XY:4": ["XY:1", "XY:2", "XY:3"],
        "XY:5": ["XY:1", "XY:2", "XY:3", "XY:4"],
        "XY:6": ["XY:1", "XY:2"],
    }


def test_a_cycle_ends_and_a_file_continues_what_a_code_spells_out(tmp_path):
    heading, code = Code("ICD10CM", "I60"), Code("ICD10CM", "I60.4")
    (file := tmp_path / "a.ttl").write_text(
        f"{PREFIXES} <{heading.iri}> skos:broader :a . :a skos:broader <{heading.iri}> ."
    )
    above = load_hierarchy([file]).ancestors([code])[code]
    assert list(map(str, above)) == ["ICD10CM:I60", "ICD10CM:I00-I99", "https://a.example/xy/a"]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.obo", "[Term]\nid: XY:1\nis_a\n", "a.obo is not valid OBO"),
        ("a.obo", "[Term]\nid: XY:1\n", "holds no hierarchy"),
        ("a.owl", "<rdf", "a.owl, line 1: not valid RDF/XML"),
        ("a.csv", "", "the name should tell the format"),
    ],
)
def test_bad_files(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=message):
        load_hierarchy([tmp_path / name])
