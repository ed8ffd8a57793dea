import numpy as np
import pytest

from cohortkg.cohort import Code, Feature
from cohortkg.errors import InputError
from cohortkg.graph import PatientGraph, build_graph
from cohortkg.graph.messages import message_graph
from cohortkg.models import as_model
from cohortkg.ontology import Labels, ShuffledLabels, labels
from cohortkg.ontology.interface import centred
from cohortkg.ontology.neighbours import neighbours
from cohortkg.ontology.nodes import Nodes
from cohortkg.sweep.runs import Run
from cohortkg.template import load_template, shipped_templates

FEATURE = "https://cohortkg.example/feature/"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"


@pytest.fixture(scope="module")
def sphn():
    return load_template("sphn")


@pytest.mark.parametrize("time", ["none", "both"])
@pytest.mark.parametrize("schema", shipped_templates())
def test_the_listed_nodes_are_those_of_the_built_graph_and_all_have_labels(ward, schema, time):
    template = load_template(schema)
    graph = build_graph(ward, template, time)
    messages = message_graph(PatientGraph.from_graph(graph))
    nodes = Nodes(ward, template, time)
    # A constant time is a number to the network.
    assert {node.term for node in nodes if "#dateTime>" not in node.term} == set(messages.inputs["term"]) - {
        ""
    }
    assert [node.term for node in nodes if not (node.label and node.is_labelled)] == []


@pytest.mark.parametrize(
    ("schema", "term", "label"),
    [
        ("caresm", "<http://semanticscience.org/resource/SIO_000006>", "process"),
        ("caresm", f"<{FEATURE}sodium.first>", "Sodium, first"),
        ("sphn", f"<{FEATURE}history/asthma>", "History: asthma"),
        ("sphn", '"History"', "History"),
        ("sphn", f"<{Code('ATC', 'N02AA01').iri}>", "Morphine"),
        ("sphn", "<https://cohortkg.example/unit/mmol%2FL>", "unit mmol/L"),
        ("sphn_released", "<https://loinc.org/rdf/2951-2>", "Sodium"),
        ("sphn_released", '"009630Z"', "Ventricular drain"),
    ],
)
def test_the_words_for_a_node(ward, schema, term, label):
    assert Nodes(ward, load_template(schema), "none")[term].label == label


def test_a_node_without_a_label_is_reported_and_gets_no_vector(cohort_of, tiny_model, tmp_path, caplog):
    morphine = Code("ATC", "N02AA01")
    features = (Feature(name, "event") for name in ("x17", "chest_pain"))
    cohort = cohort_of(*features, Feature(str(morphine), "event", code=morphine))
    template, arm = load_template("caresm"), Labels(model=tiny_model)

    assert arm.coverage(cohort, template, "none").gaps == (
        "2 of 9 shared nodes have no label, and start from random vectors",
        "1 of 9 shared nodes have no label, and go by the words of their name",
    )
    assert all(name in caplog.text for name in ("x17", "chest_pain", "N02AA01"))
    terms = [f"<{FEATURE}{name}>" for name in ("x17", "chest_pain", "ATC%3AN02AA01")]
    vectors = arm.vectors(terms, cohort, template, "none", 0)
    assert vectors.any(axis=1).tolist() == [False, True, False]

    file = tmp_path / "atc.nt"
    file.write_text(f'<{morphine.iri}> <http://www.w3.org/2000/01/rdf-schema#label> "morphine"@en .\n')
    vectors = Labels(model=tiny_model, files=(file,)).vectors(terms, cohort, template, "none", 0)
    assert vectors.any(axis=1).tolist() == [False, True, True]
    assert centred(vectors).any(axis=1).tolist() == [False, True, True]


@pytest.mark.parametrize("pooling", ["auto", "cls", "mean"])
def test_a_model_that_declares_no_pooling_gives_its_cls_token(ward, sphn, tiny_model, pooling):
    from transformers import AutoModel, AutoTokenizer

    tokens = AutoTokenizer.from_pretrained(tiny_model)("Morphine", return_tensors="pt")
    states = AutoModel.from_pretrained(tiny_model)(**tokens).last_hidden_state[0].detach().numpy()
    assert not np.allclose(states[0], states.mean(axis=0), atol=0.01)

    vector = Labels(model=str(tiny_model), pooling=pooling).vectors(['"Morphine"'], ward, sphn, "none", 0)[0]

    np.testing.assert_allclose(vector, states.mean(axis=0) if pooling == "mean" else states[0], atol=1e-4)


def test_shuffling_gives_every_label_the_vector_of_another(ward, sphn, tiny_model):
    terms = [node.term for node in Nodes(ward, sphn, "none")]
    plain = Labels(model=tiny_model).vectors(terms, ward, sphn, "none", 0)
    first, again, other = (
        ShuffledLabels(model=tiny_model).vectors(terms, ward, sphn, "none", seed) for seed in (0, 0, 1)
    )
    np.testing.assert_array_equal(np.unique(first, axis=0), np.unique(plain, axis=0))
    assert (first != plain).any(axis=1).all()
    np.testing.assert_array_equal(first, again)
    assert (first != other).any()
    same_label = [terms.index('"Morphine"'), terms.index(f"<{Code('ATC', 'N02AA01').iri}>")]
    np.testing.assert_array_equal(*first[same_label])


def test_a_model_that_is_not_there(ward, sphn, tmp_path):
    pytest.importorskip("sentence_transformers")
    with pytest.raises(InputError, match="is no folder"):
        Labels(model=str(tmp_path / "absent"))
    with pytest.raises(InputError, match=r"Cannot load the model .*ontology\.model=FOLDER"):
        Labels(model=tmp_path).vectors(['"Morphine"'], ward, sphn, "none", 0)


def test_results_are_keyed_by_the_revision_of_a_model_on_the_hub(tmp_path, monkeypatch):
    constants = pytest.importorskip("huggingface_hub.constants")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))

    def key(commit):
        for name, text in {"refs/main": commit, f"snapshots/{commit}/config.json": "{}"}.items():
            (file := tmp_path / "models--ward--encoder" / name).parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text)
        # As in a new process.
        labels._commit.cache_clear()
        return Run(model=as_model("logreg"), ontology=Labels(model="ward/encoder")).information

    assert key("a" * 40) == key("a" * 40) != key("b" * 40)


@pytest.mark.download
def test_a_trained_model_keeps_its_own_pooling_and_puts_like_with_like(ward, sphn):
    library = pytest.importorskip("sentence_transformers")
    arm = Labels(model=MINILM)
    vector = arm.vectors(['"Morphine"'], ward, sphn, "none", 0)[0]
    np.testing.assert_allclose(vector, library.SentenceTransformer(MINILM).encode("Morphine"), atol=1e-5)

    nearest = neighbours(arm, ward, sphn, k=1).set_index("label")["neighbour_label"]
    assert nearest["Nimodipine"] == "Amlodipine"
    assert nearest["Subarachnoid haemorrhage"] == "Haemorrhage from the basilar artery"
