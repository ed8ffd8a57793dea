"""How new patients are read, matched with a model's features, and explained."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from cohortkg import fit, from_frame, predict
from cohortkg.errors import InputError

CREATININE = "creatinine (mg/dL)"


def risks(fitted, table, events=None, **settings):
    return predict(fitted, table, events=events, **settings).predictions["p_1"].to_numpy()


def test_unseen_levels_and_codes_are_counted_and_left_out(logreg, new):
    table, events = new
    blank = risks(logreg, table.assign(unit=table["unit"].mask(table.index < 2)), events)
    table.loc[:1, "unit"] = "Burns"
    added = pd.DataFrame(
        [["N4", 1, "ATC:J01CA04", None], ["N4", 2, "ATC:J01CA04", None]], columns=events.columns
    )
    result = predict(logreg, table, events=pd.concat([events, added]))
    assert result.unseen.to_numpy().tolist() == [["unit", "Burns", 2, 2], ["ATC:J01CA04", "", 2, 1]]
    np.testing.assert_allclose(result.predictions["p_1"], blank)


def test_a_category_that_was_recorded_in_another_way_is_refused(logreg, new):
    table, events = new
    with pytest.raises(InputError, match=r"'unit' has the values '[MSC]'.*knows only 'Cardiac'"):
        risks(logreg, table.assign(unit=table["unit"].str[0]), events)
    with pytest.raises(InputError, match="'unit' has the values '25' here"):
        risks(logreg, table[:1].assign(unit=25), events[events["patient_id"] == "N0"])


def test_other_spellings_further_columns_and_later_events_change_nothing(logreg, new):
    table, events = new
    other = table.assign(
        unit=table["unit"].str.upper(), grade=table["grade"].map("{}.0".format), died=None, mrn=7
    )
    late = pd.DataFrame([["N0", 30, "ATC:C01CA03", None]], columns=events.columns)
    np.testing.assert_allclose(risks(logreg, other, pd.concat([events, late])), risks(logreg, table, events))
    other.loc[0, "grade"] = "2.5"
    np.testing.assert_allclose(risks(logreg, other, events)[1:], risks(logreg, table, events)[1:])


def test_rows_come_back_in_the_order_of_the_file(logreg, new):
    table = new[0].iloc[::-1]
    assert (
        predict(logreg, table, events=new[1]).predictions["patient"].tolist() == table["patient_id"].tolist()
    )


def test_a_missing_column_is_refused_and_an_empty_one_is_not(logreg, new):
    table, events = new
    with pytest.raises(InputError, match="creatinine"):
        risks(logreg, table.drop(columns=CREATININE), events)
    with pytest.raises(InputError, match="The model reads 'age'"):
        risks(logreg, table, events, exclude=["age"])
    with pytest.raises(InputError, match="describes events"):
        risks(logreg, table)
    assert np.isfinite(risks(logreg, table.assign(**{CREATININE: None}), events)).all()


def test_a_column_that_the_model_does_not_read_may_be_absent(training, new):
    fitted = fit(training, features=["age", "lactate"])
    result = predict(fitted, new[0][["patient_id", "age"]], events=new[1])
    assert len(result.predictions) == 12 and result.unseen.empty


def test_another_unit_is_refused_unless_a_cohort_file_converts_it(logreg, new, tmp_path):
    table, events = new
    cells = (table[CREATININE] * 100).map("{:.0f} umol/L".format, na_action="ignore")
    for other in (
        table.rename(columns={CREATININE: "creatinine (umol/L)"}),
        table.assign(**{CREATININE: cells}),
    ):
        with pytest.raises(InputError, match="creatinine"):
            risks(logreg, other, events)
    with pytest.raises(InputError, match="in mmol/L here"):
        risks(logreg, table, events.assign(unit=np.where(events["feature"] == "lactate", "mmol/L", "")))
    text = (logreg.save(tmp_path / "model") / "cohort.yaml").read_text()
    (tmp_path / "own.yaml").write_text(text.replace("unit: mg/dL", "unit: mg/dL, convert: {umol/L: 0.01}"))
    np.testing.assert_allclose(risks(logreg, other, events, file=tmp_path / "own.yaml"), risks(logreg, *new))


def test_values_beyond_the_training_range_are_counted_and_a_missing_code_is_refused(logreg, new):
    table, events = (frame[frame["patient_id"] == "N0"] for frame in new)
    assert predict(logreg, table.assign(age=130), events=events).out_of_range["age"] == 1
    with pytest.raises(InputError, match=r"cohort.missing=\[-999\]"):
        risks(logreg, table.assign(age=-999), events)
    blank = risks(logreg, table.assign(age=None), events)
    assert risks(logreg, table.assign(age=-999), events, missing=[-999]) == blank


def test_a_dataset_must_fit_the_model(logreg, make_ward, load_ward):
    table, events = make_ward(40, 1)
    expected = risks(logreg, table, events)
    np.testing.assert_allclose(risks(logreg, load_ward(table, events, repeated="single")), expected)
    for settings, message in [
        ({"landmark": 12}, "predicts at 24 hours"),
        ({"categories": []}, "is a quantity here"),
    ]:
        with pytest.raises(InputError, match=message):
            predict(logreg, load_ward(table, events, **settings))
    single = fit(load_ward(*make_ward(200, 0), repeated="single"))
    with pytest.raises(InputError, match="repeated=single"):
        predict(single, load_ward(table, events))


def test_the_explanation_finds_the_observation_that_matters():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(300, 4)).round(2), columns=list("abcd")).assign(
        patient_id=range(300)
    )
    fitted = fit(from_frame(table.assign(y=2 * table["c"] + rng.logistic(size=300) > 0), outcome="y"))
    patients = pd.DataFrame(
        {"patient_id": ["x", "median", "empty"], "a": [2, 2, None], "b": [-2, -2, None], "d": None}
    )
    result = predict(fitted, patients.assign(c=[2, table["c"].median(), None]))
    moved, risk = result.explain("x"), result.predictions["p_true"]
    assert moved["feature"].iloc[0] == "c" and set(moved["feature"]) == set("abc")
    assert moved["p_true"].iloc[0] == pytest.approx(risk[0] - risk[1], abs=1e-5) and risk[0] - risk[1] > 0.2
    assert result.explain("empty").empty
    with pytest.raises(InputError, match="not one of the patients"):
        result.explain("nobody")


def test_the_commands(cli, make_ward):
    for name, frame in zip(["patients", "events"], make_ward(120, 0), strict=True):
        frame.to_csv(f"{name}.csv", index=False)
    table = ["cohort.path=patients.csv", "cohort.events=events.csv"]
    assert cli("fit", "cohort=table", *table, "cohort.outcome=died", "output=model").status == 0
    done = cli("predict", "fitted=model", *table, "output=risks.csv", "explain=P1")
    assert done.status == 0 and "lactate" in done.out, done.err
    assert list(pd.read_csv("risks.csv")) == ["patient", "p_0", "p_1"]
    assert cli("predict", "fitted=model", *table, "output=patients.csv").status == 2
    assert "no saved model" in cli("predict", "fitted=.", *table).err
    assert "transductive" in cli("fit", "model=transe").err and not Path("results").exists()


def test_another_source_is_read_with_the_saved_settings(cli):
    assert cli("fit", "cohort.patients=150", "cohort.codes_per_family=1").status == 0
    done = cli("predict", "fitted=results/model", "cohort=synthetic", "cohort.seed=1")
    assert done.status == 0, done.err
    assert len(pd.read_csv("results/predict/private/predictions.csv")) == 150


@pytest.mark.slow
def test_an_omop_patient_is_scored_as_in_training_whatever_the_rare_codes(shared, cli):
    from cohortkg import load_model, load_omop
    from cohortkg.models import tabulate

    path, settings = shared / "data/omop/gibleed", {"index": [1118084, 1124300], "outcome": 192671}
    settings["horizon"] = "365d"
    given = [f"cohort.{key}={value}".replace(" ", "") for key, value in settings.items()]
    done = cli("fit", "cohort=omop", f"cohort.path={path}", *given, "checks.allow=[proxies]", "output=model")
    assert done.status == 0, done.err
    done = cli("predict", "fitted=model", f"cohort.path={path}", "output=risks.csv")
    assert done.status == 0, done.err
    cohort = load_omop(path, **settings).cohort
    found = pd.read_csv("risks.csv", dtype={"patient": str}, index_col="patient").loc[list(cohort.patients)]
    np.testing.assert_allclose(found, load_model("model").predictor(tabulate(cohort)), atol=1e-9)
