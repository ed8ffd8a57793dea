"""The shipped templates against the standards' own files, and against the study's table."""

import re

import pyoxigraph
import pyshacl
import pytest
import rdflib
from rdflib.namespace import SH

from cohortkg.cohort.mimic import load_mimic
from cohortkg.cohort.neurovasc import load_neurovasc
from cohortkg.cohort.synthetic import generate_stays
from cohortkg.graph import build_graph
from cohortkg.resources import data_folder
from cohortkg.template import load_template
from cohortkg.template.example import example_cohort
from cohortkg.template.ontology import read_ontology
from cohortkg.template.paths import feature_paths

SPHN = "https://biomedit.ch/rdf/sphn-schema/sphn#"
SIO = "http://semanticscience.org/resource/SIO_"


@pytest.fixture(scope="module")
def cohorts(shared):
    return {"synthetic": generate_stays(6).cohort, "mimic": load_mimic(shared / "data/mimic-iv-demo").cohort}


def quads(cohort, schema, time="both"):
    return b"".join(build_graph(cohort, load_template(schema), time).lines(with_contexts=True)).decode()


def without(text, predicate):
    """The statements less the first that has this predicate."""
    shorter = re.sub(rf"(?m)^\S+ <{predicate}> .*\n", "", text, count=1)
    assert shorter != text
    return shorter


def stored(text):
    store = pyoxigraph.Store()
    store.load(text, pyoxigraph.RdfFormat.N_QUADS)
    return store


def results(text, shapes):
    """The paths of everything that pySHACL reports, warnings included."""
    conforms, report, _ = pyshacl.validate(stored(text), shacl_graph=shapes, advanced=True, inplace=True)
    paths = {str(report.value(result, SH.resultPath)) for result in report.objects(None, SH.result)}
    assert conforms == (not paths)
    return paths


@pytest.fixture(scope="module")
def sphn_results(shared):
    release = shared / "standards/sphn/2024.2"
    # pySHACL takes this variable for the keyword VALUES, which SHACL forbids.
    text = (release / "shacl_2024-2.ttl").read_text().replace("?values", "?allowed")
    shapes = rdflib.Graph().parse(data=text, format="turtle")
    hierarchy = "".join(
        f"{quad} .\n"
        for quad in pyoxigraph.parse(path=release / "sphn_rdf_schema.ttl")
        if quad.predicate.value == str(rdflib.RDFS.subClassOf)
        and isinstance(quad.object, pyoxigraph.NamedNode)
    )
    return lambda text: results(text + hierarchy, shapes)


@pytest.mark.parametrize(("cohort", "time"), [("synthetic", "both"), ("mimic", "timestamps")])
def test_sphn_released_conforms_to_the_official_shapes(cohorts, sphn_results, cohort, time):
    assert sphn_results(quads(cohorts[cohort], "sphn_released", time)) == set()


def test_planted_defects_fail_the_official_sphn_shapes(sphn_results):
    text, lost = quads(example_cohort(), "sphn_released"), ["hasLabTest", "hasValue", "hasStartDateTime"]
    for name in lost:
        text = without(text, SPHN + name)
    assert sphn_results(text) == {SPHN + name for name in lost}


@pytest.fixture(scope="module")
def caresm_query(shared):
    return (shared / "standards/care-sm/validation/schema.sparql").read_text()


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_caresms_own_query_finds_no_bad_record_but_a_planted_one(caresm_query):
    text = quads(example_cohort(), "caresm_released")
    for statements, bad in ((text, 0), (without(text, f"{SIO}000900"), 1)):
        dataset = rdflib.Dataset()
        dataset.parse(data=statements, format="nquads")
        assert len(dataset.query(caresm_query)) == bad


@pytest.mark.parametrize("cohort", ["synthetic", "mimic"])
def test_every_record_of_a_cohort_passes_caresms_own_query(caresm_query, cohorts, cohort):
    """Record by record, as engines take very long over many. What passes in a part passes in the whole."""
    store = stored(quads(cohorts[cohort], "caresm_released", "timestamps"))

    def described(node):
        for quad in store.quads_for_pattern(node, None, None, pyoxigraph.DefaultGraph()):
            yield quad
            yield from described(quad.object) if isinstance(quad.object, pyoxigraph.NamedNode) else ()

    records = [row[0] for row in store.query(f"SELECT ?record {{ ?record a <{SIO}001027> }}")]
    assert set(records) == set(store.named_graphs())
    assert len(records) == len(cohorts[cohort].observations)
    for record in records:
        part = pyoxigraph.Store()
        part.extend([*described(record), *store.quads_for_pattern(None, None, None, record)])
        assert list(part.query(caresm_query)) == []
    part.remove_graph(record)
    assert [row[0] for row in part.query(caresm_query)] == [record]


@pytest.mark.parametrize("cohort", ["synthetic", "mimic"])
def test_meds_conforms_to_its_shapes_unless_an_event_loses_its_subject(shared, cohorts, cohort):
    shapes = rdflib.Graph().parse(shared / "standards/meds/meds-shapes.ttl")
    text, has_subject = quads(cohorts[cohort], "meds"), "https://teamheka.github.io/meds-ontology#hasSubject"
    assert results(text, shapes) == set()
    assert results(without(text, has_subject), shapes) == {has_subject}


@pytest.mark.parametrize(
    ("ours", "official"),
    [("sphn", "sphn/2024.2/sphn_rdf_schema.ttl"), ("sio", "sio/sio-release.owl"), ("meds", "meds/meds.ttl")],
)
def test_our_vocabularies_agree_with_the_standards(shared, ours, official):
    vocabulary = read_ontology(data_folder("schemas") / f"{ours}.ttl")
    standard = read_ontology(shared / "standards" / official)

    def ancestors(iri):
        parents = standard.entries[iri].parents if iri in standard.entries else ()
        return set(parents).union(*map(ancestors, parents))

    assert vocabulary.namespace == standard.namespace
    for iri, entry in vocabulary.entries.items():
        assert iri in standard.entries
        assert {parent for parent in entry.parents if "/owl#" not in parent} <= ancestors(iri), iri
        assert ours != "sio" or entry.label == standard.entries[iri].label


def test_caresm_terms_occur_in_its_examples(shared):
    examples = "".join(path.read_text() for path in (shared / "standards/care-sm/rdf").glob("*.nq"))
    terms = read_ontology(data_folder("schemas") / "caresm.ttl").entries
    assert [iri for iri in terms if f"<{iri}>" not in examples] == []


@pytest.mark.parametrize(
    ("schema", "counts"),
    [("sphn", [1_079_820, 1_104_775, 1_116_191]), ("caresm", [1_589_730, 1_744_505, 1_770_497])],
)
def test_the_studys_table_gives_the_studys_triple_counts(shared, schema, counts):
    cohort, template = load_neurovasc(shared / "data/neurovasc").cohort, load_template(schema)
    assert [len(build_graph(cohort, template, time)) for time in ("none", "timestamps", "both")] == counts


@pytest.mark.parametrize(
    ("schema", "hops"),
    [
        ("sphn", [3, 3, 3]),
        ("caresm", [4, 4, 4]),
        ("caresm_compiled", [2, 2, 2]),
        ("sphn_released", [3, 4, 5]),
        ("caresm_released", [4, 4, 4]),
        ("meds", [2, 2, 2]),
        ("bipartite", [1, 1, 1]),
    ],
)
def test_age_a_vital_sign_and_a_lab_lie_as_deep_as_each_standard_puts_them(schema, hops):
    paths = feature_paths(example_cohort(), load_template(schema)).explode("features")
    assert paths[paths["part"] == "value"].sort_values("features")["hops"].tolist() == hops
