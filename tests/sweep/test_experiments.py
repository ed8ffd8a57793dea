import runpy
from pathlib import Path

import pandas as pd
import pytest
import yaml

from cohortkg.cohort.neurovasc import load_neurovasc
from cohortkg.resources import data_folder

EXPERIMENTS = Path(__file__).resolve().parents[2] / "experiments"


@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("mimic", "table"),
    ],
)
def test_a_readme_shows_its_stored_results(name, function):
    table = runpy.run_path(str(EXPERIMENTS / name / "table.py"))[function]()
    assert table in (EXPERIMENTS / name / "README.md").read_text(encoding="utf-8")


def test_every_published_row_is_configured():
    config = yaml.safe_load((data_folder("conf") / "experiment/reanalysis.yaml").read_bytes())
    labels = {run[0].removeprefix("label=") for run in config["runs"]}
    assert labels == set(pd.read_csv(EXPERIMENTS / "reanalysis/published.csv")["run"])


@pytest.mark.parametrize("given", ["", "syn_data.csv"])
def test_one_path_serves_both_of_the_studys_tables(given, shared):
    older = load_neurovasc(shared / "data/neurovasc" / given, table="syn_data_2024-09.csv")
    assert older.name == "neurovasc (syn_data_2024-09)"
    assert older.cohort.key == load_neurovasc(shared / "data/neurovasc/syn_data_2024-09.csv").cohort.key
