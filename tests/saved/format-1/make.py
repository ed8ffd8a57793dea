"""How the saved models here were made. Once a release has their format, they must never be made again."""

import shutil
import sys
from dataclasses import replace
from pathlib import Path
from unittest import mock

FOLDER = Path(__file__).parent


def main():
    import pandas as pd
    from sklearn.linear_model import LogisticRegression

    sys.path.insert(0, str(FOLDER.parent))
    from conftest import as_dataset, ward

    from cohortkg import find_subgroups, fit, predict
    from cohortkg.models.catalogue import default_model
    from cohortkg.ontology import CodeAncestors

    (table, events), (new, new_events) = ward(80, 0), ward(4, 1, "N")
    classes = as_dataset(table, events)
    followed = as_dataset(table.assign(days=2 + table.index * 37 % 50), events, follow_up="days")
    numbers = as_dataset(table.assign(died=table["died"] + table.index % 7 / 10), events)
    small = {"trees": 5, "rounds": 5, "depths": (2,), "epochs": 5, "steps": 20, "width": 4, "levels": 8}

    def fitted(name, dataset=classes, **settings):
        model = default_model(name)
        model = replace(model, **{key: value for key, value in small.items() if hasattr(model, key)})
        arm = {} if "features" in settings else {"ontology": CodeAncestors()}
        return fit(dataset, model=model, schema="meds", **arm, **settings)

    models = {
        "logreg": fitted("logreg", followed, task="survival", horizon="20d"),
        "xgboost": fitted("xgboost"),
        "random_forest": fitted("random_forest"),
        "mlp": fitted("mlp", numbers, task="regression"),
        "skops": fit(classes, model=LogisticRegression()),
        "tfidf": fitted("tfidf"),
        "read_back": fitted("read_back"),
        "rgcn": fitted("rgcn", as_dataset(table, events, repeated="single")),
        "clusters": find_subgroups(classes, k=2, seeds=2, resamples=2, missingness={"rates": []}).fitted,
    }
    # One inner fold keeps these small.
    with mock.patch("cohortkg.models.interface.FEW_EVENTS", 0):
        larger, small = as_dataset(*ward(300, 0)), {"width": 8, "levels": 8, "epochs": 60, "steps": 20}
        models |= {
            name: fitted(name, larger, features=["age", "unit"]) for name in ("bag", "sage", "gat", "hgt")
        }
    new = new.drop(columns="died")
    new.to_csv(FOLDER / "patients.csv", index=False)
    new_events.to_csv(FOLDER / "events.csv", index=False)
    expected = []
    for name, model in models.items():
        shutil.rmtree(FOLDER / name, ignore_errors=True)
        for digest in model.save(FOLDER / name).rglob(".*"):
            digest.unlink()
        expected.append(predict(model, new, events=new_events).predictions.assign(model=name))
    pd.concat(expected).round(7).to_csv(FOLDER / "expected.csv", index=False)


if __name__ == "__main__":
    main()
