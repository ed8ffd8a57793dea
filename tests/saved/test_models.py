"""Fitting, saving and loading. test_format.py has a saved model of every kind."""

import hashlib
import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MaxAbsScaler

from cohortkg import Checks, fit, from_frame, generate_stays, load_model, load_rdf, load_template, predict
from cohortkg.errors import CheckFailed, InputError
from cohortkg.models import tabulate
from cohortkg.models.catalogue import default_model, shipped_models
from cohortkg.models.linear import Logistic
from cohortkg.ontology import CodeAncestors, Ontology
from cohortkg.template.loading import shipped_templates, template_files

QUICK = {"penalties": (3,), "trees": 10, "rounds": 20, "epochs": 6, "steps": 12, "width": 8}
INDUCTIVE = [name for name in shipped_models() if not getattr(default_model(name), "transductive", False)]


def quick(name):
    model = default_model(name)
    return replace(model, **{key: value for key, value in QUICK.items() if hasattr(model, key)})


def scores(fitted, table, events=None):
    return predict(fitted, table, events=events).predictions.set_index("patient").sort_index()


def assert_same(found, expected):
    pd.testing.assert_frame_equal(found, expected, rtol=0, atol=1e-5)


def test_a_table_model_scores_new_patients_as_a_benchmark_would(load_ward, make_ward, tmp_path, monkeypatch):
    """The reference lays out the cohort as a benchmark does, and reads no saved description."""
    (table, events), arm = make_ward(200, 0), CodeAncestors()
    events["visit"] = events["patient_id"] + (events["hours"] // 10).astype(str)
    training = load_ward(table, events, events_encounter="visit", repeated="single")
    fitted = fit(training, model=quick("logreg"), ontology=arm, time="both")
    assert fitted.inputs.together and fitted.inputs.ancestors
    meanings = arm.meanings(training.cohort, None, "both", 0)
    expected = fitted.predictor(tabulate(training.cohort, "both", meanings))
    monkeypatch.setattr("cohortkg.saved.model.BATCH_OBSERVATIONS", 500)
    found = scores(fitted.save(tmp_path / "model"), table.drop(columns="died"), events)
    np.testing.assert_allclose(found, expected, atol=1e-9)
    assert np.corrcoef(found["p_1"], training.outcome.labels)[0, 1] > 0.4


@pytest.mark.parametrize(
    ("task", "columns", "name"),
    [
        ("survival", 1, "xgboost"),
        ("survival", 1, "mlp"),
        ("regression", 1, "random_forest"),
        ("classification", 3, "random_forest"),
        ("classification", 3, "mlp"),
    ],
)
def test_every_task_is_saved(task, columns, name, tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(150, 2)).round(2), columns=["a", "b"]).assign(patient_id=range(150))
    latent, settings = table["a"] + rng.normal(size=150), {}
    if task == "survival":
        outcome = {"y": (rng.random(150) < 0.7).astype(int), "days": np.exp(5 - latent).round() + 1}
        settings = {"horizon": "100d"}
    else:
        outcome = {
            "y": (50 + 9 * latent).round(1) if task == "regression" else np.digitize(latent, [-0.7, 0.7])
        }
    dataset = from_frame(table.assign(**outcome), outcome="y", follow_up="days" if settings else None)
    fitted = fit(dataset, model=quick(name), task=task, **settings)
    expected = scores(fitted, table)
    assert expected.shape[1] == columns and (expected.std() > 0).all()
    if task == "regression":
        assert abs(expected["value"].mean() - 50) < 4
    assert_same(scores(fitted.save(tmp_path / "model"), table), expected)


@pytest.mark.parametrize(
    "estimator",
    [make_pipeline(MaxAbsScaler(), LogisticRegression()), ExtraTreesClassifier(5)],
    ids=["skops", "forest"],
)
def test_a_scikit_learn_estimator_is_saved_and_can_be_saved_again(estimator, training, new, tmp_path):
    fitted = fit(training, model=estimator)
    again = load_model(fitted.save(tmp_path / "first")).save(tmp_path / "second")
    assert_same(scores(again, *new), scores(fitted, *new))


@pytest.mark.parametrize(
    ("estimator", "reason"),
    [(KNeighborsClassifier(), "keeps rows"), (HistGradientBoostingClassifier(max_iter=2), "does not trust")],
)
def test_an_estimator_that_is_unsafe_to_save_is_refused(estimator, reason, training, tmp_path):
    with pytest.raises(InputError, match=reason):
        fit(training, model=estimator).save(tmp_path / "model")
    assert not (tmp_path / "model").exists()


def test_transductive_models_and_a_users_own_class_are_refused(training):
    others = sorted(set(shipped_models()) - set(INDUCTIVE))
    assert {"rdf2vec", "rgcn_published", "transe"} <= set(others)
    for model in [*others, replace(default_model("rgcn"), direction="both")]:
        with pytest.raises(InputError, match="depends on the other patients"):
            fit(training, model=model)
    with pytest.raises(InputError, match="Mine cannot be saved"):
        fit(training, model=type("Mine", (Logistic,), {})())


class Vectors(Ontology):
    gives_vectors = True

    def vectors(self, terms, cohort, template, time, seed):
        seeds = [list(hashlib.sha256(term.encode()).digest()) for term in terms]
        return np.array([np.random.default_rng(own).normal(size=6) for own in seeds], dtype=np.float32)


def test_an_arms_vectors_are_saved(training, new, tmp_path):
    fitted = fit(training, model=quick("logreg"), ontology=Vectors())
    expected = scores(fitted, *new)
    assert not np.allclose(expected, scores(fit(training, model=quick("logreg")), *new), atol=1e-4)
    assert_same(scores(fitted.save(tmp_path / "model"), *new), expected)


def test_a_networks_folder_stands_alone_and_its_checks_run_on_new_patients(
    training, make_ward, new, verified, tmp_path, monkeypatch
):
    monkeypatch.setattr("cohortkg.models.interface.FEW_EVENTS", 0)
    (own := tmp_path / "own").mkdir()
    (own / "template.yaml").write_text("format: 1\nextends: meds\n")
    (own / "rules.ttl").write_text(
        "@prefix sh: <http://www.w3.org/ns/shacl#> .\n"
        "<urn:below> a sh:NodeShape ;"
        " sh:targetObjectsOf <https://teamheka.github.io/meds-ontology#numericValue> ;"
        " sh:maxInclusive 150 ."
    )
    checks = Checks(shapes=(own / "rules.ttl",))
    model = quick("rgcn")
    fitted = fit(training, model=model, schema=own, checks=checks, ontology=Vectors())
    expected = fitted.predictor(model.prepare(verified(training, model, "meds"), 0))
    fitted.save(tmp_path / "model")
    shutil.rmtree(own)
    moved = load_model((tmp_path / "model").rename(tmp_path / "moved"))
    monkeypatch.setattr("cohortkg.saved.model.BATCH_OBSERVATIONS", 1500)
    np.testing.assert_allclose(scores(moved, *make_ward(200, 0)), expected, atol=1e-5)
    assert expected[:, 1].std() > 1e-3
    # The shape finds no number in this patient, which is no fault of theirs.
    bare = new[0][:1].assign(age=None, **{"creatinine (mg/dL)": None})
    assert len(scores(moved, bare, new[1][:1].assign(feature="ATC:N02BE01", value=None, hours=1))) == 1
    new[0].loc[0, "age"] = 170
    with pytest.raises(CheckFailed, match="shapes"):
        scores(moved, *new)


@pytest.mark.parametrize("name", shipped_templates())
def test_a_copied_template_is_the_same_template(name, tmp_path):
    template = load_template(name)
    for file, content in template_files(template).items():
        (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / file).write_bytes(content)
    assert load_template(tmp_path / "0").key == template.key


def test_a_users_own_graph_is_refused(tmp_path):
    (tmp_path / "graph.nt").write_text(
        "".join(
            f'<urn:p{at}> <urn:age> "{40 + at}"^^<http://www.w3.org/2001/XMLSchema#integer> .\n'
            for at in range(8)
        )
    )
    labels = pd.DataFrame({"patient": [f"urn:p{at}" for at in range(8)], "y": [0, 1] * 4})
    with pytest.raises(InputError, match="all the patients of a graph"):
        fit(load_rdf(tmp_path / "graph.nt", labels=labels, outcome="y"))


def test_a_leak_stops_the_fit(make_ward, load_ward):
    table, events = make_ward(200, 0)
    with pytest.raises(CheckFailed, match="proxies"):
        fit(load_ward(table.assign(grade=table["died"] + 1), events))


def test_the_folder_is_private_and_has_no_identifier_and_no_pickle(logreg, tmp_path):
    folder = logreg.save(tmp_path / "model")
    assert folder.stat().st_mode & 0o777 == 0o700
    with np.load(folder / "arrays.npz", allow_pickle=False) as arrays:
        assert all(arrays[name].dtype.kind in "biuf" for name in arrays)
    assert not any(b"P199" in file.read_bytes() for file in folder.rglob("*") if file.is_file())


def test_a_model_replaces_an_earlier_one_and_nothing_else(training, logreg, tmp_path):
    folder = fit(training, model=quick("xgboost")).save(tmp_path / "model")
    (folder / "notes.txt").write_text("mine")
    logreg.save(folder)
    assert {file.name for file in folder.glob("[!.]*")} == {
        "arrays.npz",
        "cohort.yaml",
        "model.json",
        "notes.txt",
    }
    (folder / "model.json").unlink()
    with pytest.raises(InputError, match="is no saved model"):
        logreg.save(folder)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda manifest: manifest.update(format=2), "format 2.*Upgrade"),
        (lambda manifest: manifest["state"]["predictor"].update(kind="this.Zen"), "unknown here"),
        (lambda manifest: manifest["task"].update(kind="this.Zen"), "unknown here"),
        (lambda manifest: manifest["files"].update({"arrays.npz": "0"}), "not as it was saved"),
        (lambda manifest: manifest["files"].update({"gone.json": "0"}), "gone.json is missing"),
        (lambda manifest: manifest["files"].update({"../other": "0"}), "outside the folder"),
        (lambda manifest: manifest.pop("cohort"), "damaged"),
    ],
)
def test_a_damaged_or_newer_folder_is_refused(edit, message, logreg, tmp_path):
    file = logreg.save(tmp_path / "model") / "model.json"
    manifest = json.loads(file.read_text())
    edit(manifest)
    file.write_text(json.dumps(manifest))
    with pytest.raises(InputError, match=message):
        load_model(file.parent)


def test_a_type_that_skops_does_not_trust_is_not_loaded():
    import skops.io

    from cohortkg.saved.estimators import estimator_from
    from cohortkg.saved.folder import Attachment

    content = skops.io.dumps(FunctionTransformer(json.dumps))
    with pytest.raises(TypeError, match="dumps"):
        estimator_from({"kind": "skops", "file": Attachment(".skops", content)})


def test_a_dataset_of_any_source_is_scored():
    fitted, others = fit(generate_stays(100, codes_per_family=1)), generate_stays(30, seed=1)
    assert predict(fitted, others).predictions["patient"].tolist() == list(others.cohort.patients)
    with pytest.raises(InputError, match="name the source"):
        predict(fitted, "patients.csv")
