"""Run studies of public cohorts under each design: python run.py DATA OUT [STUDY ...]. See README.md."""

import sys
from pathlib import Path

import pandas as pd

import cohortkg
from cohortkg import Folds


def breast_cancer(data: Path) -> dict:
    """The two tables code the outcome and the tumour's size differently, so they are made alike first."""
    rotterdam, gbsg = (pd.read_csv(data / f"survival/{name}.csv") for name in ("rotterdam", "gbsg"))
    rotterdam["status"] = rotterdam["recur"] | rotterdam["death"]
    rotterdam["rfstime"] = rotterdam["rtime"].where(rotterdam["recur"] == 1, rotterdam["dtime"])
    gbsg["size"] = pd.cut(gbsg["size"], [0, 20, 50, 1000], labels=["<=20", "20-50", ">50"])
    dataset = cohortkg.from_frame(
        rotterdam[gbsg.columns.drop("rownames")],
        name="Rotterdam to GBSG",
        id="pid",
        outcome="status",
        follow_up="rfstime",
        follow_up_unit="days",
        test_path=gbsg,
        test_prefix="gbsg-",
    )
    return {"dataset": dataset, "task": "survival", "horizon": "5y"}


def indo_rct(data: Path) -> dict:
    path = data / "tables/indo_rct.csv"
    dataset = cohortkg.load_table(path, id="id", outcome="outcome", exclude=["rownames", "bleed"])
    return {"dataset": dataset, "folds": Folds(by="site")}


def pbcseq(data: Path) -> dict:
    dataset = cohortkg.load_table(
        data / "survival/pbcseq.csv",
        id="id",
        visit_time="day",
        outcome="status",
        follow_up="futime",
        follow_up_unit="days",
        landmark="1y",
        baseline=["age", "sex", "trt"],
        exclude=["rownames"],
    )
    return {"dataset": dataset, "task": "survival", "event": 2, "horizon": "5y", "folds": Folds(n=3)}


def icu(data: Path) -> dict:
    sites = [data / f"icu-sites/{name}_demo" for name in ("eicu", "mimic")]
    eicu, mimic = (
        pd.read_parquet(s / "sta.parquet").merge(pd.read_parquet(s / "outc.parquet")) for s in sites
    )
    dataset = cohortkg.from_frame(
        eicu,
        name="eICU to MIMIC-III",
        id="stay_id",
        outcome="label",
        events=sites[0] / "dyn.parquet",
        events_wide=True,
        test_path=mimic,
        test_events=sites[1] / "dyn.parquet",
        test_prefix="mimic-",
    )
    return {"dataset": dataset}


STUDIES = {study.__name__: study for study in (breast_cancer, indo_rct, pbcseq, icu)}

if __name__ == "__main__":
    data, out, *names = sys.argv[1:]
    for name in names or STUDIES:
        settings = {"schemas": "sphn", "models": ["logreg", "xgboost", "rgcn"], "importance": False}
        print(cohortkg.benchmark(**STUDIES[name](Path(data)), **settings, out=Path(out) / name), flush=True)
