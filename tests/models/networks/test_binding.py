"""`rgcn` reads the triples alone, so a schema that keeps a value from its name must cost it."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest

import cohortkg
from cohortkg.checks import Checks
from cohortkg.cohort.synthetic import generate_stays
from cohortkg.graph import PatientGraph, build_graph
from cohortkg.graph.messages import message_graph
from cohortkg.graph.reading import read_graph
from cohortkg.models.networks.binding import binding_depth
from cohortkg.models.networks.plan import CompactGraph, compact
from cohortkg.models.networks.pooling import with_mean_weights
from cohortkg.models.rgcn import RGCN, Bag
from cohortkg.tasks.metrics import auc
from cohortkg.template import load_template, shipped_templates


@pytest.fixture
def distant():
    return str(Path(__file__).parents[3] / "experiments/schemas/distant")


@pytest.fixture(scope="module")
def values_only():
    return generate_stays(1500, values=3, categories=0, presence=0, timing=0, rare_codes=0)


@dataclass(frozen=True, kw_only=True)
class Unbound(RGCN):
    """The shared encoder, with neither binding nor trained layers."""

    uses_structure = False


def test_values_count_only_where_message_passing_brings_them_their_names(values_only, distant, first_fold):
    def score(model, schema):
        fitted, test, labels = first_fold(values_only, replace(model, steps=60), schema, folds=2)
        return auc(labels, fitted.predict(test))

    best = score(RGCN(), "sphn")
    assert best > 0.82
    assert score(RGCN(layers=2), distant) < best - 0.05
    assert score(Unbound(), "sphn") < best - 0.05
    assert score(RGCN(), distant) > best - 0.015
    # Which is why the report says that this encoder bypasses the graph.
    assert score(RGCN(layers=2, encoder="per_feature"), distant) > best - 0.015
    assert "bypasses the graph" in RGCN(encoder="per_feature").cautions[0]


@pytest.mark.parametrize(
    ("schema", "patient_class"), [("meds", "meds:Subject"), ("caresm", "sio:SIO_000498")]
)
def test_the_exported_file_alone_gives_the_same_predictions(schema, patient_class, first_fold, tmp_path):
    dataset = generate_stays(800)
    dataset = replace(
        dataset, cohort=dataset.cohort.select_features(["age", "gcs", "sodium", "fisher", "drain"])
    )
    fitted, test, _ = first_fold(dataset, RGCN(steps=15), schema)
    built = build_graph(dataset.cohort, load_template(schema))
    lines = b"".join(built.lines()).splitlines(keepends=True)
    (tmp_path / "graph.nt").write_bytes(
        b"".join(lines[at] for at in np.random.default_rng(0).permutation(len(lines)))
    )

    patients = built.texts(built.patients[test.positions])
    read = PatientGraph.from_graph(read_graph(tmp_path / "graph.nt"), patient_class=patient_class)
    messages = with_mean_weights(compact(message_graph(read), test.layers))
    order = np.array([read.texts(read.patients).index(patient) for patient in patients])
    from_file = replace(test, whole=messages, positions=order, features=None, feature_names=())
    assert fitted.predict(test).std(axis=0).min() > 0.01
    np.testing.assert_allclose(fitted.predict(from_file), fitted.predict(test), atol=1e-5)


@pytest.mark.parametrize("schema", shipped_templates())
def test_a_channel_is_a_feature_however_little_else_the_patient_has(schema):
    cohort, template = generate_stays(12).cohort, load_template(schema)

    def channels(part):
        inputs = message_graph(PatientGraph.from_graph(build_graph(part, template, "both"))).inputs
        return set(inputs.query("channel != 0 and not is_time")["channel"])

    assert len(channels(cohort)) == sum(feature.kind == "quantity" for feature in cohort.features)
    age, sodium = (channels(cohort.select_features([name])) for name in ("age", "sodium"))
    assert len(age | sodium) == 2
    assert age | sodium < channels(cohort)


def test_the_depth_at_which_values_meet_their_names(distant):
    def depth(schema, cohort):
        graph = PatientGraph.from_graph(build_graph(cohort, load_template(schema)))
        return binding_depth(CompactGraph.sort(message_graph(graph)), 16)

    cohort = generate_stays(12).cohort
    expected = {"bipartite": 1, "meds": 2, "caresm_compiled": 2, "sphn": 3, "caresm": 4, distant: 5}
    assert {schema: depth(schema, cohort) for schema in expected} == expected
    assert depth("sphn", cohort.select_features(["fisher"])) is None


@pytest.mark.slow
def test_a_sweep_runs_the_bag_once_and_scores_each_schema(distant, tmp_path):
    dataset = generate_stays(400)
    dataset = replace(dataset, cohort=dataset.cohort.select_features(["age", "gcs", "fisher"]))
    results = cohortkg.benchmark(
        dataset,
        schemas=["meds", distant],
        models=[RGCN(layers=2, steps=9), Bag(steps=9)],
        folds=cohortkg.Folds(n=2),
        checks=Checks(allow=("reach",)),
        out=tmp_path / "out",
    )
    assert sorted(set(results.scores["run"])) == ["bag", "rgcn/distant", "rgcn/meds"]
    page = (tmp_path / "out/report/index.html").read_text()
    assert "<td>Layers until a value meets its name</td><td>2</td><td>5, out of reach</td>" in page
    assert "Structure:" in page
    assert "rgcn/meds,gcs" in (tmp_path / "out/report/importance.csv").read_text()
