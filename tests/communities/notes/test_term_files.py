import gzip

import pytest
import rdflib

from cohortkg.communities.notes import read_terms
from cohortkg.errors import InputError

# Identifier, label, parent, exact synonyms, broad synonyms, whether it is obsolete.
CLASSES = [
    ("HP:0000118", "Phenotypic abnormality", None, [], [], False),
    ("HP:1", "Fever", "HP:0000118", ["Pyrexia", 'A "temperature"'], ["Heat"], False),
    ("HP:2", "Atrial septal defect", "HP:0000118", ["ASD"], [], False),
    ("HP:3", "Autism", "HP:0000118", ["ASD"], [], False),
    ("HP:4", "Relapsing fever", "HP:1", ["Fever"], [], False),
    ("HP:5", "Ague", "HP:1", [], [], True),
    ("HP:6", "Severe", None, [], [], False),
]
NOTE = 'Severe pyrexia, fever, a "temperature", heat, ague, ASD, autism, relapsing fever.'


def save_obo(path):
    text = "format-version: 1.2\n"
    for name, label, parent, exact, broad, is_obsolete in CLASSES:
        text += f"\n[Term]\nid: {name}\nname: {label}\n" + (f"is_a: {parent} ! a parent\n" if parent else "")
        for scope, synonyms in (("EXACT layperson", exact), ("BROAD", broad)):
            for synonym in synonyms:
                escaped = synonym.replace('"', '\\"')
                text += f'synonym: "{escaped}" {scope} []\n'
        text += "is_obsolete: true\n" * is_obsolete
    content = f"{text}\n[Typedef]\nid: part_of\nname: heat\n".encode()
    path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)


def save_owl(path):
    graph, terms = rdflib.Graph(), rdflib.Namespace("http://www.geneontology.org/formats/oboInOwl#")

    def iri(name):
        return rdflib.URIRef(f"http://purl.obolibrary.org/obo/{name.replace(':', '_')}")

    for name, label, parent, exact, broad, is_obsolete in CLASSES:
        statements = [
            (rdflib.RDF.type, rdflib.OWL.Class),
            (rdflib.RDFS.label, rdflib.Literal(label, lang="en")),
            (rdflib.RDFS.label, rdflib.Literal(f"A {label}", lang="fr")),
            (rdflib.RDFS.subClassOf, iri(parent) if parent else rdflib.OWL.Thing),
            (rdflib.OWL.deprecated, rdflib.Literal(is_obsolete)),
            *((terms.hasExactSynonym, rdflib.Literal(text)) for text in exact),
            *((terms.hasBroadSynonym, rdflib.Literal(text)) for text in broad),
        ]
        for statement in statements:
            graph.add((iri(name), *statement))
    graph.serialize(path, format="xml" if path.suffix == ".owl" else "turtle")


def diseases(terms, note):
    return [mention.name for mention in next(terms.find([note]))]


@pytest.mark.parametrize("name", ["hp.obo", "hp.obo.gz", "hp.owl", "hp.ttl"])
def test_an_ontology_gives_the_labels_and_unambiguous_exact_synonyms_of_its_diseases(tmp_path, name):
    path = tmp_path / name
    (save_obo if ".obo" in name else save_owl)(path)
    assert diseases(read_terms(path), NOTE) == ["Fever"] * 3 + ["Autism", "Relapsing fever"]
    assert diseases(read_terms(path, ["HP:2", "HP:6"]), NOTE) == ["Severe", "Atrial septal defect"]
    with pytest.raises(InputError, match="HP:9"):
        read_terms(path, ["HP:9"])


def test_an_icd_table(tmp_path):
    rows = [
        "icd_code\ticd_version\tlong_title\tsynonyms",
        "B02\t10\tZoster [herpes zoster]\tshingles|zona",
        "I10\t10\tEssential (primary) hypertension\t",
        "J45\t10\tAsthma\t",
        "J45.90\t10\tUnspecified asthma\t",
        "L98.3\t10\tEosinophilic cellulitis [Wells]\t",
        "R50.9\t10\tFever, unspecified\t",
        "W19\t10\tUnspecified fall\t",
    ]
    (tmp_path / "icd.tsv").write_text("\n".join(rows))
    note = "Herpes zoster, shingles, essential hypertension, asthma and fever since the fall. Now well."
    expected = ["Zoster", "Zoster", "Essential hypertension", "Asthma", "Fever"]
    assert diseases(read_terms(tmp_path / "icd.tsv"), note) == expected
    assert diseases(read_terms(tmp_path / "icd.tsv", ["j45.9", "W"]), note) == ["Asthma", "Fall"]


@pytest.mark.parametrize(
    ("name", "text", "roots", "message"),
    [
        ("a.obo", "[Term]\nid: A:1\nsynonym: unquoted\n", [], "not valid OBO"),
        ("a.obo", "format-version: 1.2\n", [], "empty"),
        ("a.txt", "gout\n", ["M"], "is neither"),
        ("a.csv", "code,label\nM10,Gout\n", ["K"], "no code"),
    ],
)
def test_a_bad_vocabulary_is_explained(tmp_path, name, text, roots, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=message):
        read_terms(tmp_path / name, roots)
