import pytest

from cohortkg.cohort.neurovasc import load_neurovasc


@pytest.mark.parametrize("given", ["", "syn_data.csv"])
def test_one_path_serves_both_of_the_studys_tables(given, shared):
    older = load_neurovasc(shared / "data/neurovasc" / given, table="syn_data_2024-09.csv")
    assert older.name == "neurovasc (syn_data_2024-09)"
    assert older.cohort.key == load_neurovasc(shared / "data/neurovasc/syn_data_2024-09.csv").cohort.key
