"""Models that another process saved in format 1 give the predictions that they gave in memory there."""

import json
from dataclasses import fields
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from cohortkg import load_model, predict
from cohortkg.models import Flattening
from cohortkg.models.catalogue import default_model, shipped_models

FOLDER = Path(__file__).parent / "format-1"
EXPECTED = pd.read_csv(FOLDER / "expected.csv", index_col="patient")
NAMES = EXPECTED["model"].unique()


@pytest.mark.parametrize("name", NAMES)
def test_a_patient_gets_the_same_prediction_alone_and_among_others_in_any_order(name):
    model = load_model(FOLDER / name)
    expected = EXPECTED[EXPECTED["model"] == name].drop(columns="model").dropna(axis=1)
    assert expected.std().max() > 1e-3
    frames = [pd.read_csv(FOLDER / file).iloc[::-1, ::-1] for file in ("patients.csv", "events.csv")]
    for patients in (["N3", "N2", "N1", "N0"], ["N1"]):
        table, events = (frame[frame["patient_id"].isin(patients)] for frame in frames)
        found = predict(model, table, events=events).predictions.set_index("patient").astype(float)
        pd.testing.assert_frame_equal(found, expected.loc[patients], check_like=True, rtol=0, atol=1e-5)


@pytest.mark.parametrize("name", NAMES)
def test_this_release_writes_what_it_reads(name, tmp_path):
    """A change to a stored key or array fails here, and needs a new format that still reads this one."""
    folders = [FOLDER / name, load_model(FOLDER / name).save(tmp_path)]
    old, new = (json.loads((folder / "model.json").read_bytes()) for folder in folders)
    for manifest in (old, new):
        manifest.update(written_by=None, files=sorted(manifest["files"]))
    assert new == old
    with np.load(folders[0] / "arrays.npz") as before, np.load(folders[1] / "arrays.npz") as after:
        np.testing.assert_equal(dict(after), dict(before))


def test_no_field_of_a_flattening_is_left_out():
    """A new one with a default would be lost without an error."""
    stored = json.loads((FOLDER / "logreg/model.json").read_bytes())["state"]["flattening"]
    assert set(stored) == {field.name for field in fields(Flattening)}


def test_every_model_that_can_be_saved_is_here():
    savable = {name for name in shipped_models() if not getattr(default_model(name), "transductive", False)}
    # It is stored as `logreg` is.
    assert savable - set(NAMES) == {"best_feature"}
