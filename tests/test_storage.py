import os
import shutil
from pathlib import Path

import pytest

import cohortkg
from cohortkg.errors import InputError
from cohortkg.storage import OutputFolder, atomic_path, protecting, remove, write_editable, write_text


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def mode(path):
    return path.stat().st_mode & 0o777


def test_only_what_we_wrote_and_nobody_changed_is_replaced(tmp_path):
    write_text(ours := tmp_path / "ours.csv", "first")
    write_text(ours, "second")
    assert (ours.read_text(), mode(ours)) == ("second", 0o600)
    (theirs := tmp_path / "theirs.csv").touch()
    for path, why in ((ours, "has been edited"), (theirs, "already there")):
        path.write_text("mine")
        for change in (lambda path: write_text(path, "third"), remove):
            with pytest.raises(InputError, match=why):
                change(path)
        assert path.read_text() == "mine"


def test_an_input_is_kept_under_any_name_even_if_we_wrote_it(tmp_path):
    write_text(path := tmp_path / "graph.nt", "first")
    (link := tmp_path / "link.nt").symlink_to(path)
    with protecting([link, None, "no file" * 99]), pytest.raises(InputError, match="also an input"):
        write_text(path, "second", overwrite=True)
    assert path.read_text() == "first"
    write_text(path, "second")


def test_a_crash_before_the_swap_does_not_make_the_file_look_edited(tmp_path, monkeypatch):
    write_text(path := tmp_path / "table.csv", "first")
    swap = Path.replace
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Path, "replace", lambda partial, to: 1 / 0 if to == path else swap(partial, to))
        write_text(path, "second")
    write_text(path, "third")
    assert path.read_text() == "third"


def test_a_file_is_private_while_it_is_written(tmp_path):
    with atomic_path(tmp_path / "graph.nt") as partial:
        assert mode(partial) == 0o600
        partial.unlink()
        partial.write_text("made anew")
    assert mode(tmp_path / "graph.nt") == 0o600


def test_an_edited_file_is_kept_and_ours_goes_beside_it(tmp_path):
    path = write_editable(tmp_path / "cohort.yaml", "first")
    assert write_editable(path, "second") == path
    path.write_text("mine")
    assert write_editable(path, "third").read_text() == "third"
    assert path.read_text() == "mine"


def test_only_the_report_is_readable_by_others(tmp_path):
    (tmp_path / "private").mkdir(mode=0o755)
    folder = OutputFolder.open(tmp_path, "benchmark")
    write_text(folder.report / "index.html", "page")
    assert [(path.name, mode(path)) for path in folder.report.iterdir()] == [("index.html", 0o644)]
    assert {mode(path) & 0o077 for path in (folder.private, *folder.private.iterdir())} == {0}


def test_a_folder_with_another_report_is_refused(tmp_path):
    (tmp_path / "theirs/report").mkdir(parents=True)
    (tmp_path / "theirs/report/index.html").write_text("mine")
    with pytest.raises(InputError, match="no folder of results"):
        OutputFolder.open(tmp_path / "theirs", "benchmark")
    assert not (tmp_path / "theirs/private").exists()

    # A command that wrote nothing has no claim.
    OutputFolder.open(tmp_path, "communities")
    write_text(OutputFolder.open(tmp_path, "stratify").private / "clusters.csv", "clusters")
    for command in ("benchmark", "build"):
        with pytest.raises(InputError, match="results of `cohortkg stratify`"):
            OutputFolder.open(tmp_path, command)


def test_a_folder_of_the_first_release_is_recognised(tmp_path):
    out = shutil.copytree(Path(__file__).parent / "sweep/format-1", tmp_path / "out")
    (out / "private/cohort.yaml").write_text("perhaps edited")
    with pytest.raises(InputError, match="results of `cohortkg benchmark`"):
        OutputFolder.open(out, "stratify")
    folder = OutputFolder.open(out, "benchmark")
    write_text(folder.report / "folds.csv", "new")
    assert write_editable(folder.private / "cohort.yaml", "new").name == "cohort-applied.yaml"


@pytest.mark.parametrize("junk", [b"\xff\xfe\x00junk", b"", b"2\n"])
def test_junk_in_the_format_file_is_a_message(junk, tmp_path):
    (OutputFolder.open(tmp_path).private / "format").write_bytes(junk)
    with pytest.raises(InputError, match="format is damaged, or names a format"):
        OutputFolder.open(tmp_path)


def test_a_graph_is_not_written_into_the_report_or_over_a_users_file(tmp_path):
    graph = cohortkg.build_graph(cohortkg.generate_stays(patients=20).cohort, cohortkg.load_template("meds"))
    (tmp_path / "own.nt").write_text("mine")
    report = OutputFolder.open(tmp_path).report
    for path in (report / "graph.nt", report / "graphs/graph.nt", tmp_path / "own.nt"):
        with pytest.raises(InputError):
            cohortkg.write_graph(graph, path)
    assert (tmp_path / "own.nt").read_text() == "mine"


def test_the_cohort_file_that_a_benchmark_read_is_kept(tmp_path):
    rows = "".join(f"p{i},{20 + i * 7 % 61},{i * 5 % 17 + 0.5},{i % 2}\n" for i in range(80))
    (table := tmp_path / "patients.csv").write_text("patient_id,age,urea,died\n" + rows)
    saved = tmp_path / "out/private/cohort.yaml"

    def run(**settings):
        dataset = cohortkg.load_table(table, outcome="died", **settings)
        cohortkg.benchmark(
            dataset, models=["logreg"], folds=cohortkg.Folds(n=2), out=tmp_path / "out", threads=1
        )

    run()
    first = saved.read_text()
    run(file=saved, exclude=["urea"])
    assert saved.read_text() == first != saved.with_name("cohort-applied.yaml").read_text()
