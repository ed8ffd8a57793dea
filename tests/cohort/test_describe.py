from pathlib import Path

import pytest

import cohortkg
from cohortkg.errors import InputError

TABLE = "id,crea,died\nMRN900001,1.5,no\nMRN900002,2,yes\nMRN900003,{},no\n"


def test_the_function_and_the_command_save_the_same_file(cli):
    Path("t.csv").write_text(TABLE.format(3))
    assert cli("describe", "cohort.path=t.csv", "cohort.outcome=died", "output=a.yaml").status == 0
    description = cohortkg.describe("t.csv", outcome="died")
    assert description.save("b.yaml").read_text() == Path("a.yaml").read_text()
    assert cohortkg.load_table("t.csv", file="b.yaml").cohort.key == description.dataset.cohort.key
    with pytest.raises(InputError, match="already there"):
        description.save("b.yaml")
    with pytest.raises(InputError, match="also an input"):
        cohortkg.describe("t.csv", file="b.yaml").save("b.yaml", overwrite=True)


def test_they_refuse_the_same_cell(cli):
    Path("t.csv").write_text(TABLE.format("clotted"))
    with pytest.raises(InputError) as refusal:
        cohortkg.describe("t.csv")
    assert str(refusal.value) in cli("describe", "cohort.path=t.csv").err
    assert refusal.value.description.save("cohort.yaml").exists()


def test_levels_are_shown_as_they_are_read(tmp_path):
    (tmp_path / "t.csv").write_text("id,sex\na,M\nb,m\nc,M\nd,F\n")
    assert cohortkg.describe(tmp_path / "t.csv").columns["values"].iloc[1] == "M (3), F (1)"


def test_what_a_notebook_shows_names_nobody(tmp_path):
    (tmp_path / "t.csv").write_text(TABLE.format(3))
    description = cohortkg.describe(tmp_path / "t.csv", outcome="died")
    for shown in map(repr, [description, description.dataset, description.dataset.cohort]):
        assert "3 patients" in shown
        assert "MRN" not in shown
        assert len(shown) < 150
