import json
import re
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from cohortkg import find_subgroups, load_table
from cohortkg.cli.config import Invocation
from cohortkg.cohort import Dataset
from cohortkg.errors import InputError
from cohortkg.report.cohort_tables import table_one
from cohortkg.report.stratify import open_folder
from cohortkg.report.stratify.profiles import class_map, heat_map
from cohortkg.report.stratify.text import cluster_names, cluster_table, floor_finding
from cohortkg.stratify import MissingnessSettings, Settings, stratify

TABLE = ("cohort=table", "cohort.path=t.csv", "cohort.id=id")
QUICK = ("seeds=2", "resamples=4", "missingness.rates=[0.5]")
UNMASKED = (*QUICK[:2], "missingness.rates=[]")
OUT = Path("results/stratify")


def save(columns, name="t.csv"):
    table = pd.DataFrame(columns)
    table.insert(0, "id", [f"MRN{row:04}" for row in range(len(table))])
    table.to_csv(name, index=False)
    return table


def summary():
    return json.loads((OUT / "report/summary.json").read_text())


def shared_text():
    return "\n".join(path.read_text() for path in sorted((OUT / "report").iterdir()))


@pytest.mark.browser
@pytest.mark.slow
def test_the_command_alone_finds_the_planted_groups_and_their_biomarkers(cli, page):
    finished = cli("stratify")
    assert finished.status == 0, finished.err
    found = summary()
    assert (found["k"], found["verdict"], len(found["biomarkers"]), found["giveaways"]) == (
        6,
        "stable",
        7,
        [],
    )
    assert found["nmi"] > 0.8
    assert "unstable" not in shared_text()
    assert not re.search(r"\bS\d{3}\b", shared_text())
    page.goto((OUT / "report/index.html").absolute().as_uri())
    assert "synthetic" in page.title()
    assert page.locator("svg[role=img]").count() == 3
    assert page.locator("table.heat").first.locator("th").count() == 7
    before_the_details = page.inner_text("main").partition("For the analyst")[0]
    assert not re.search(r"NMI|Jaccard|\bnats\b|floor", before_the_details)
    assert "which tests were done" not in before_the_details
    page.goto((OUT / "private/map.html").absolute().as_uri())
    assert page.locator("circle").count() == 352


def test_on_structureless_data_the_report_says_unstable_and_finds_no_biomarkers(cli):
    rng = np.random.default_rng(0)
    values = np.where(rng.random((200, 20)) < 0.3, np.nan, rng.normal(size=(200, 20)))
    save({f"x{i}": values[:, i] for i in range(20)})
    finished = cli("stratify", *TABLE, *UNMASKED, "k=4", "held_out=[x0,x1,x2,x3,x4,x5,x6]")
    assert (summary()["verdict"], summary()["biomarkers"]) == ("unstable", [])
    for text in (finished.out, (OUT / "report/index.html").read_text()):
        assert "The clusters are unstable" in text
        assert "No biomarkers" in text


def test_the_command_and_the_function_agree_whatever_the_order_of_rows_and_columns(cli, planted):
    table = save(planted(60)[0])
    cli("stratify", *TABLE, *QUICK, "max_k=4", "held_out=test0", "out=a")
    table.sample(frac=1, random_state=0).iloc[:, ::-1].to_csv("t.csv", index=False)
    dataset, quick = (
        load_table("t.csv", id="id"),
        {"seeds": 2, "resamples": 4, "missingness": {"rates": [0.5]}},
    )
    result = find_subgroups(dataset, max_k=4, held_out="test0", **quick)
    result.save("b")
    first, again = ({p.name: p.read_bytes() for p in Path(out).glob("*/*") if p.is_file()} for out in "ab")
    assert {"clusters.csv", "index.html", "map.html", "missingness.csv"} < first.keys()
    assert first == again
    assert "3 clusters of 60 patients" in repr(result) and "MRN" not in repr(result)
    with pytest.raises(InputError) as refusal:
        find_subgroups(dataset, k="many")
    assert str(refusal.value) in cli("stratify", *TABLE, "k=many").err

    replace(result, missingness=None).save("b")
    assert not Path("b/report/missingness.csv").exists()


def test_an_awkward_table(cli, planted):
    columns, truth = planted(120)
    columns = {f"<b>{name}</b> $x$": column for name, column in columns.items()}
    for column in columns.values():
        column[:2] = None
    columns["area"] = np.where(np.arange(120) % 10 == 3, None, np.array(["a", "b", "c"])[truth])
    columns["tag"] = np.where(np.arange(120) < 2, None, np.where(truth == 0, "tagged", "plain"))
    columns["tag"][50] = "Jane Doe"
    columns["smoker"] = np.where((truth == 1) ^ (np.arange(120) % 4 == 0), "yes", "no")
    columns["lactate"] = np.where(np.arange(120) // 6 == 1, np.arange(120) / 7, np.nan)
    save(columns)
    finished = cli("stratify", *TABLE, *QUICK, "label=area", "k=3", "held_out=[smoker,lactate]")
    assert finished.status == 0, finished.err

    clusters = pd.read_csv(OUT / "private/clusters.csv")
    assert list(clusters)[:2] == ["patient", "cluster"]
    assert clusters["patient"].tolist() == [f"MRN{row:04}" for row in range(2, 120)]
    assert pd.read_csv(OUT / "private/unclustered.csv")["patient"].tolist() == ["MRN0000", "MRN0001"]
    assert "area" not in (OUT / "private/graph.nt").read_text()
    assert (summary()["giveaways"][0], summary()["biomarkers"]) == ("tag", ["smoker"])
    html = (OUT / "report/index.html").read_text()
    assert "Partly circular" in html and "not clustered" in html
    assert "<b>" not in html + (OUT / "private/map.html").read_text()
    assert "MRN" not in shared_text() and "Jane" not in shared_text()
    # A p-value could be solved for the six patients with a lactate, or the few smokers of a cluster.
    assert pd.read_csv(OUT / "report/biomarkers.csv")["p"].isna().all()
    assert pd.read_csv(OUT / "private/held_out.csv")["p"].notna().all()
    assert "<td>lactate</td><td>hidden</td><td>Kruskal-Wallis</td><td>hidden</td>" in html
    assert ">120<" not in html, "120 less the 118 who were clustered is a small count"


@pytest.mark.parametrize(("sizes", "described"), [((40, 30, 3), [1, 2]), ((40, 11, 1), [1]), ((40, 3), [])])
def test_describing_a_cluster_does_not_give_a_small_one_away(cohort_of, sizes, described):
    group = np.repeat(list("abc")[: len(sizes)], sizes)
    cohort = cohort_of(dict.fromkeys(("area", *"uvwxyz"), group))
    quick = {"seeds": 2, "resamples": 2, "missingness": MissingnessSettings(rates=())}
    result = stratify(Dataset("d", cohort), Settings(label="area", method="spectral", k=len(sizes), **quick))
    assert tuple(np.bincount(result.clustering.labels)) == sizes
    table = cluster_table(result)
    assert table.loc[table["Most typical"] != "", "Cluster"].tolist() == described
    first = table_one(result.dataset.cohort, result.clustering.labels, cluster_names(result))
    assert {*heat_map(result, first).columns, *class_map(result).columns} <= set(described)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("k=1", "from 2 to 50"),
        ("k=many", "k='many'"),
        ("method=kmeans", "'mixture'"),
        ("label=nothing", "neither a feature"),
        ("missingness.rates=[50]", "between 0 and 1"),
        ("missingness.compare=[x]", "missingness.compare"),
        ("missingness.driver=CRP", "not in the graph"),
        ("+cutoffs.CRP=[5]", "not a quantity in the graph"),
        ("seeds=1", "at least 2"),
    ],
)
def test_a_bad_setting_gets_a_message(cli, override, message):
    finished = cli("stratify", override)
    assert finished.status == 2
    assert message in finished.err


def test_the_command_and_the_library_have_the_same_defaults():
    config = Invocation("stratify", ("cohort=table", "cohort.path=x")).config()
    defaults = json.loads(json.dumps(asdict(Settings()) | {"checks": {"allow": []}}))
    assert {key: config[key] for key in defaults} == defaults


def test_a_person_counts_once_and_their_number_describes_no_cluster(cli, planted):
    columns, _ = planted(30)
    table = pd.DataFrame(columns).assign(hospital_number=[f"MRN{700000 + 37 * i}" for i in range(30)])
    table.loc[table.index.repeat(12)].to_csv("t.csv", index=False)
    assert cli("stratify", *TABLE[:2], *UNMASKED, "k=2").status == 2
    assert cli("stratify", *TABLE[:2], *UNMASKED, "k=2", "cohort.group=hospital_number").status == 0
    assert len(pd.read_csv(OUT / "private/clusters.csv")) == 30
    assert "MRN" not in shared_text()


@pytest.mark.parametrize(("rival", "ending"), [(0.004, "about the same"), (0.2, "clearly higher")])
def test_only_a_floor_that_shows_a_difference_is_clearly_higher(rival, ending):
    rows = [
        (method, mechanism, 0.5, seed, floor + seed * 1e-4)
        for method, floor in (("mixture", 0.001), ("spectral", rival))
        for mechanism in ("unmasked", "MCAR", "MAR", "MNAR")
        for seed in range(3)
    ]
    runs = pd.DataFrame(rows, columns=["method", "mechanism", "rate", "seed", "nmi"])
    assert ending in floor_finding(runs, "mixture", "nmi")


def test_clusters_that_follow_the_ordering_of_tests_are_called_that(cli):
    rng = np.random.default_rng(0)
    ward = np.arange(120) % 2
    save({f"x{i}": np.where(ward == i % 2, rng.normal(size=120).round(2), np.nan) for i in range(10)})
    finished = cli("stratify", *TABLE, *UNMASKED, "k=2", "method=spectral")
    assert "mainly follow which tests were done" in finished.out
    assert "mainly follows which tests" in (OUT / "private/map.html").read_text()


def test_a_refused_command_changes_nothing_whichever_file_was_edited(cli, planted):
    columns, truth = planted(90)
    save(columns | {"died": truth % 2, "days": 100 + np.arange(90)})
    settings = ("k=3", "held_out=test0", "cohort.outcome=died", "cohort.follow_up=days")
    assert cli("stratify", *TABLE, *QUICK, *settings).status == 0

    def files():
        return {path: path.read_bytes() for path in OUT.rglob("*") if path.is_file()}

    def edit(path):
        path.write_bytes(before[path] + b"\n")
        return files()

    before = files()
    for path in OUT.glob("*/**/[!.]*.*"):
        edit(path)
        with pytest.raises(InputError, match=f"{path.name} has been edited"):
            open_folder(OUT)
        path.write_bytes(before[path])
    edited = edit(OUT / "private/clusters.csv")
    assert cli("stratify", *TABLE, *QUICK, *settings, "seed=1").status == 2
    assert files() == edited
