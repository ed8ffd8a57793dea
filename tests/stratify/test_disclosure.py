"""Read the reports on clusters as someone would who wants to work out a count of 1 to 10 patients."""

import json
import re
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.optimize import Bounds, LinearConstraint, milp

from cohortkg import find_subgroups, from_frame, predict
from cohortkg.report import cohort_tables
from cohortkg.report.cohort_tables import table_one
from cohortkg.report.group_tests import shareable_tests
from cohortkg.report.stratify import bands, text
from cohortkg.report.stratify.profiles import class_map, heat_map
from cohortkg.report.stratify.replication import replication_findings

QUICK = {"seeds": 2, "resamples": 2, "missingness": {"rates": []}}


def hospital(sizes, seed):
    """Each group has its own usual level of four categories and a measurement, and a few exceptions."""
    rng, group = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes)

    def usual(shift):
        return np.where(rng.random(len(group)) < 0.8, (group + shift) % 3, rng.integers(3, size=len(group)))

    table = pd.DataFrame({f"test{at}": np.array(list("abc"))[usual(at)] for at in range(4)})
    table["level"] = (usual(0) * 10 + rng.random(len(group)) * 9).round(2)
    table = table.mask(rng.random(table.shape) < [0, 0, 0.1, 0.25, 0.15])
    died = np.where(rng.random(len(group)) < np.where(group == 0, 0.08, 0.5), "yes", "no")
    return table.assign(ward=np.array(list("xyz"))[usual(0)], died=died, patient_id=range(len(group)))


@pytest.fixture(scope="module")
def results():
    cohorts = [hospital(sizes, seed) for seed, sizes in enumerate([(70, 50, 40), (150, 60, 30)])]
    return [find_subgroups(from_frame(each, outcome="died"), k=3, label="ward", **QUICK) for each in cohorts]


def number(cell):
    return int(cell.split()[0].replace(",", "")) if cell[:1].isdigit() else None


def percents(band):
    found = [int(end) for end in re.findall(r"\d+", band)]
    return [0, *found] if "under" in band else [*found, 101][:2] if found else [0, 101]


class Reader:
    """Knows a cross-table's total and all that it is told, and asks an integer programme about the rest."""

    def __init__(self, truth):
        self.truth, self.facts = truth, []
        self.learn(self.cells(), truth.sum(axis=None))

    def cells(self, rows=None, cluster=None):
        mask = pd.DataFrame(0, self.truth.index, self.truth.columns)
        mask.loc[mask.index if rows is None else rows, mask.columns if cluster is None else [cluster]] = 1
        return mask.to_numpy().ravel()

    def learn(self, weights, least, most=None):
        if least is not None:
            most = least if most is None else most
            assert least <= weights @ self.truth.to_numpy().ravel() <= most, "the report is wrong"
            self.facts.append(LinearConstraint(weights, least, most))

    def read_table_one(self, table, title):
        block = table[table["Feature"].replace("", None).ffill().isin(["Patients", title])]
        for _, measure, *cells in block[block["Measure"] != "median [quartiles]"].itertuples(index=False):
            unnamed = self.truth.index.difference(block["Measure"])
            rows = None if measure == "n" else [measure] if measure in self.truth.index else unnamed
            for cluster, cell in zip([None, *self.truth.columns], cells, strict=True):
                self.learn(self.cells(rows, cluster), number(cell))

    def read_bands(self, level, shown):
        for cluster, band in shown.items():
            (low, high), tested = percents(str(band)), self.truth.index.drop("not recorded", errors="ignore")
            has, asked = 100 * self.cells([level], cluster), self.cells(tested, cluster)
            self.learn(has - low * asked, 0, np.inf)
            self.learn(high * asked - has, 1, np.inf)

    def most(self, weights):
        return round(-milp(-weights, constraints=self.facts, integrality=1, bounds=Bounds(0, 10_000)).fun)

    def exposed(self):
        """The small counts that cannot be 11. Levels that are rare in the whole cohort are never named."""
        levels = self.truth.index[self.truth.sum(axis=1) >= 11]
        sums = [*([level] for level in levels), list(self.truth.index)]
        return [
            (rows, cluster)
            for rows, cluster in product(sums, self.truth.columns)
            if 0 < self.truth.loc[rows, cluster].sum() < 11 and self.most(self.cells(rows, cluster)) < 11
        ]


def exposed_by_heat_maps(result):
    edges, clusters = result.edges, result.clustering.labels + 1
    described = table_one(result.dataset.cohort, result.clustering.labels, text.cluster_names(result))
    shown, found = heat_map(result, described), []
    assert sum(band.high - band.low <= 40 for band in shown.to_numpy().ravel()) > shown.size / 2
    for position, feature in enumerate(edges.features):
        concepts = edges.concepts_of(position)
        reader = Reader(pd.crosstab(np.where(concepts < 0, "not recorded", edges.levels[concepts]), clusters))
        reader.read_table_one(described, feature.label)
        for level in reader.truth.index:
            # The ranges of a measurement are thirds, so their totals are known too.
            reader.learn(reader.cells([level]), reader.truth.loc[level].sum())
            if (name := f"{feature.label}: {level}") in shown.index:
                reader.read_bands(level, shown.loc[name])
        found += [(feature.name, *cell) for cell in reader.exposed()]
    reader = Reader(result.class_counts.T)
    reader.read_table_one(described, "")
    for name, row in class_map(result).iterrows():
        reader.learn(reader.cells([name]), reader.truth.loc[name].sum())
        reader.read_bands(name, row)
    return found + reader.exposed()


def test_no_small_count_follows_from_the_heat_maps_and_table_one(results):
    assert [exposed_by_heat_maps(result) for result in results] == [[], []]


def test_the_reader_finds_what_bands_that_ignore_table_one_would_give_away(results, monkeypatch):
    monkeypatch.setattr(bands, "_closest_cohort", lambda counts, *_: counts)
    assert exposed_by_heat_maps(results[0])


def test_a_chi_square_is_not_given_where_it_could_be_solved_for_a_small_cell(cohort_of):
    """Of all two-by-two tables with these margins, only one has each effect size to two decimals."""
    labels = np.repeat([0, 1], 50)

    def shown(cell):
        smoker = np.where(np.r_[np.arange(50) < cell, np.arange(50) < 40 - cell], "yes", "no")
        chi_square, p, *_ = stats.chi2_contingency(pd.crosstab(labels, smoker), correction=False)
        figures = {"statistic": chi_square, "effect_size": (chi_square / 100) ** 0.5, "p": p, "q": p}
        tests = shareable_tests(pd.DataFrame([figures]), cohort_of({"smoker": smoker}), labels, 0.01)
        return tests.to_csv(index=False, header=False)

    assert {shown(cell) for cell in (1, 4, 10)} == {",,,yes\n"}
    assert shown(11) == "0.37,0.00024,0.00024,yes\n"


def test_scores_against_a_small_cross_table_have_one_decimal(results):
    assert text.label_decimals(results[0]) == 1


def exposed_by_replication(fitted, sizes, folder):
    second = hospital(sizes, 5)
    second.iloc[:3, :5] = np.nan
    assigned = predict(fitted, second, outcome="died")
    report = assigned.save_report(folder).report
    page = (report / "index.html").read_text(encoding="utf-8")
    tables = [
        pd.DataFrame(rows[1:], columns=rows[0])
        for table in re.findall(r"(?s)<table>.*?</table>", page)
        if (rows := [re.findall(r"<t[hd]>(.*?)</t[hd]>", row) for row in re.findall("<tr>.*", table)])
    ]
    listed, rates, described, flow = tables
    assert described.equals(pd.read_csv(report / "table_one.csv", dtype=str).fillna(""))
    second = second.assign(cluster=assigned.predictions["cluster"]).dropna(subset="cluster")
    found = [cell for cell in flow["Patients"] if number(cell) in (3, len(second) + 3)]
    for name in ("test0", "test2", "test3", "died"):
        reader = Reader(pd.crosstab(second[name].fillna("not recorded"), second["cluster"].astype(int)))
        reader.read_table_one(described, name)
        for cluster, size in zip(reader.truth.columns, listed["Patients assigned"], strict=True):
            reader.learn(reader.cells(None, cluster), number(size))
        for level in reader.truth.index if name == "died" else ():
            for cluster, cell in zip([*reader.truth.columns, None], rates[f"died: {level}"], strict=True):
                reader.learn(reader.cells([level], cluster), number(cell))
        assert reader.truth.isin(range(1, 11)).any(axis=None), "there is nothing to give away"
        found += [(name, *cell) for cell in reader.exposed()]
    overlaps = json.loads((report / "summary.json").read_text())["jaccard"]
    is_small = second.groupby("cluster").size() < 11
    found += [
        overlap for overlap, small in zip(overlaps, is_small, strict=True) if small and overlap is not None
    ]
    return found + re.findall(r"chi-square test, p = \S+", page)


@pytest.mark.parametrize("sizes", [(60, 45, 30), (80, 50, 2)])
def test_no_small_count_follows_from_the_page_on_a_second_cohort(results, sizes, tmp_path):
    assert exposed_by_replication(results[0].fitted, sizes, tmp_path) == []


def test_the_page_says_that_a_feature_was_lost_without_naming_it(results):
    replication = predict(results[0].fitted, hospital((40, 40, 40), 6).assign(test1=np.nan)).replication
    assert (
        "no usable value of 1 of the 5 features that made the clusters,"
        in replication_findings(replication)[-1]
    )


def test_the_reader_finds_what_a_careless_page_would_give_away(results, tmp_path, monkeypatch):
    def only_small_cells(grid):
        return [["hidden" if 0 < count < 11 else str(count) for count in row] for row in grid]

    monkeypatch.setattr(cohort_tables, "shown_grid", only_small_cells)
    assert "died" in {found[0] for found in exposed_by_replication(results[0].fitted, (60, 45, 30), tmp_path)}
