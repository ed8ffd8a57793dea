import pytest

from cohortkg.cohort.table import load_table


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Load a table, an events file and the body of a cohort file, all given as text."""
    monkeypatch.chdir(tmp_path)

    def load(table, *, events=None, file=None, **settings):
        (tmp_path / "t.csv").write_text(table, encoding="utf-8")
        if events is not None:
            (tmp_path / "events.csv").write_text(events, encoding="utf-8")
        if file is not None:
            (tmp_path / "cohort.yaml").write_text(f"format: 1\n{file}", encoding="utf-8")
        return load_table("t.csv", events=events and "events.csv", file=file and "cohort.yaml", **settings)

    return load


@pytest.fixture
def seen():
    """One column of a feature's observations, as (patient, entry) pairs."""

    def seen(dataset, feature, column="value"):
        rows = dataset.cohort.to_frame()
        rows = rows[rows["feature"] == feature]
        return list(zip(rows["patient"], rows[column], strict=True))

    return seen
