"""Read a report's counts as someone would who wants to learn of a few patients."""

import re
from html import unescape
from itertools import groupby

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import Bounds, LinearConstraint, milp

FEW = r"(?<![\d.,<>−+-])(?:[1-9]|10)(?![\d%]|[.,]\d)"


@pytest.fixture(scope="session", name="tables_of")
def tables_of_fixture():
    return tables_of


@pytest.fixture(scope="session")
def small_counts():
    """Gives each count from 1 to 10 that an output folder's page states, or that follows from it."""

    def found_in(out):
        page = unescape((out / "report/index.html").read_text(encoding="utf-8"))
        words = re.sub(r"<style.*?</style>|<[a-z/!][^<>]*>", " ", page, flags=re.DOTALL)
        sentences = re.findall(rf"{FEW} (?:of \S+ |of its \S+ )?(?:patients?|events)\b", words)
        found = [f"a sentence says {said}" for said in sentences]
        tables = {tuple(rows[0][:2]): rows for rows in reversed(list(tables_of(page)))}
        flow, one = tables["Step", "Patients"], tables["Feature", "Measure"]
        if sets := tables.get(("Test set", "All")):
            # They divide the same patients as a category of Table 1 does.
            one = one + [["the test sets", *row] for row in sets[1:]]
        counted = [
            *(row[1] for row in flow[1:]),
            *(cell for row in one[1:] if "median" not in row[1] for cell in row[2:]),
            *(row[1] for row in tables.get(("Cleaning step", "Cells or rows"), [])),
            *(row[2] for row in tables.get(("Feature", "Plausible"), [])),
        ]
        found += [f"a cell says {cell}" for cell in counted if re.search(FEW, cell.split("(")[0])]
        # The source's total stands over a single row of parts.
        parts = [number(row[1]) for row in flow[2:]]
        if provably_few([parts], [number(flow[1][1])], [None] * len(parts), None):
            found.append("the flow gives a count by subtraction")
        found += [f"Table 1 gives a count of {name} by subtraction" for name in exposed_features(one)]
        return found + [f"a step of a ROC curve is {step} patients" for step in small_steps(page, one)]

    return found_in


@pytest.fixture(scope="session", name="roc_curves")
def roc_curves_fixture():
    return roc_curves


def tables_of(page):
    for table in re.findall(r"<table>.*?</table>", page, flags=re.DOTALL):
        yield [re.findall(r"<t[hd]>(.*?)</t[hd]>", row) for row in re.findall(r"<tr>.*?</tr>", table)]


def number(cell):
    return int(cell.split()[0].replace(",", "")) if cell[:1].isdigit() else None


def provably_few(cells, row_totals, column_totals, total):
    """Whether an integer programme over the known numbers pins a cell or a total between 1 and 10."""
    index = np.arange(len(cells) * len(cells[0])).reshape(len(cells), -1)
    sums = np.array(
        [np.isin(index.ravel(), part) for part in (*index.ravel(), *index, *index.T, index)], float
    )
    stated = np.array([*(cell for row in cells for cell in row), *row_totals, *column_totals, total], float)
    known = ~np.isnan(stated)
    given = LinearConstraint(sums[known], stated[known], stated[known])

    def least(weights):
        return round(milp(weights, constraints=given, integrality=1, bounds=Bounds(0, 10_000)).fun)

    return any(-least(-weights) <= 10 and least(weights) >= 1 for weights in sums[~known])


def exposed_features(one):
    total, *sizes = map(number, one[1][2:])
    names = pd.Series([row[0] or None for row in one[1:]]).ffill()
    for name, block in groupby(zip(names, one[1:], strict=True), key=lambda pair: pair[0]):
        rows = [
            list(map(number, row[2:]))
            for _, row in block
            if row[1] not in ("median [quartiles]", "not listed")
        ]
        # The patients of no listed row, such as those without an event, make a row that is never shown.
        rows.append([None] * (len(sizes) + 1))
        # The table of a numeric outcome has no groups, and so no column but that of all patients.
        cells = [row[1:] or row for row in rows]
        if provably_few(cells, [row[0] for row in rows], sizes or [total], total):
            yield name


def roc_curves(page):
    """The vertices of each curve that runs from corner to corner, as rates."""
    for figure in re.findall(r'<svg role="img" aria-label="ROC.*?</svg>', page, flags=re.DOTALL):
        paths = re.findall(r'<path d="(M[\d\s.L]+)"([^>]*)>', figure)
        lines = [(np.array(re.findall(r"[\d.]+", d), float).reshape(-1, 2), style) for d, style in paths]
        for start, end in (points for points, style in lines if "dasharray" in style and len(points) == 2):
            for points, _ in lines:
                if len(points) > 2 and np.allclose(points[[0, -1]], [start, end]):
                    yield (points - start) / (end - start)


def small_steps(page, one):
    sizes = list(map(number, one[1][3:]))
    for curve in roc_curves(page) if len(sizes) == 2 else ():
        steps = np.rint(np.diff(curve, axis=0) * sizes)
        yield from steps[(steps > 0) & (steps <= 10)].astype(int)
