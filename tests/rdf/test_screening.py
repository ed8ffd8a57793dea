import re

import pytest

from cohortkg import Checks, build, validate
from cohortkg.errors import CheckFailed, InputError

STAYS = """
:a :stay [ :period [ :start "2020-01-01T08:00:00" ] ] ;
   :lab [ :code "Na" ; :value 140 ; :at "2020-01-01T10:00:00" ],
        [ :code "K" ; :value 4 ; :at "2020-01-01T11:00:00" ] .
:b :stay [ :period [ :start "2021-05-01T08:00:00" ] ] ;
   :lab [ :code "Na" ; :value 131 ; :at "2021-05-02T07:59:00" ],
        [ :code "K" ; :value 5 ; :at "2021-05-01T09:00:00" ] .
"""
LANDMARK = {"admission": "ex:period/ex:start", "landmark": 24, "all_at_risk": True}


@pytest.mark.parametrize(
    ("leak", "terms"),
    [
        (":a :hasOutcome :good . :b :hasOutcome :poor .", []),
        (":a :relapse true .", []),
        (':a :event [ a :Death ; :at "2020-01-01T07:00:00" ; :cause [ :grade 3 ] ] .', []),
        (':a :finding [ :code "419099009" ; :grade 3 ] .', []),
        (":a :event [ :code :c9 ] . :b :event [ :code :c9 ] . :c9 a <http://snomed.info/id/419099009> .", []),
        (':a :finding [ :code "X9" ] .', ['"X9"']),
        (":a :end [ :state 1 ] . :b :end [ :state 0 ] .", ["ex:end"]),
        (':a :lab [ :code "Z" ; :value 9 ] .', ["ex:lab/ex:code=Z"]),
        ("[] :about :a ; :kind :final .", ["^ex:about/ex:kind=ex:final"]),
    ],
)
def test_an_outcome_is_refused_or_leaves_no_trace(load, rows, triples, leak, terms):
    clean = load(STAYS)
    with pytest.raises(CheckFailed, match=r"(?s)gives the outcome away.*x.org/a.*cohort.drop"):
        load(STAYS + leak, outcome_terms=terms)
    dropped = load(STAYS + leak, outcome_terms=terms, drop=["outcomes"])
    assert rows(dropped) == rows(clean)
    assert triples(dropped).count("\n") == triples(clean).count("\n")
    assert dropped.cleaning["triple that gives the outcome away removed"] >= 1


def test_the_terms_of_the_checks_apply_to_the_source_graph(load):
    dataset = load(STAYS + ":a :end :x .")
    with pytest.raises(CheckFailed, match=":end"):
        build(dataset, checks=Checks(outcome_terms=("ex:end",)))
    with pytest.raises(InputError, match="Correct the spelling"):
        load(STAYS + ":a :end :x .", outcome_terms=["http://y.org/end"])


def test_a_term_that_only_looks_like_an_outcome_can_be_kept(load):
    dataset = load(STAYS + ":a :hadAutopsyTraining true .", not_outcomes=["ex:hadAutopsyTraining"])
    assert validate(dataset, schema="as_is").passed


def test_the_outcome_can_be_read_from_the_graph(load, triples):
    dataset = load(
        STAYS + ':a :end [ :state "well" ] . :b :end [ :state "dead" ] .', None, outcome="ex:end/ex:state"
    )
    assert [dataset.outcome.classes[label] for label in dataset.outcome.labels] == ["well", "dead"]
    assert dataset.outcome.name == "ex:end/ex:state"
    assert "state" not in triples(dataset)
    assert re.search(r"outcome triples \([1-9]\).* were removed", validate(dataset, schema="as_is").subject)


@pytest.mark.parametrize(
    "late",
    [
        '"2020-01-02T08:00:00"',
        '"2020-01-02"^^xsd:date',
        '"2020-01-01T23:00:00Z"^^xsd:dateTime',
        '"2020-01-01T09:00:00" ; :issued "2020-01-03T00:00:00"',
    ],
)
def test_a_late_record_is_refused_or_removed_whole(load, rows, triples, late):
    text = f'{STAYS} :a :lab [ :code "Na" ; :value 999 ; :at {late} ] .'
    with pytest.raises(CheckFailed, match="not certainly before the landmark"):
        load(text, **LANDMARK)
    dataset = load(text, drop=["late"], **LANDMARK)
    assert rows(dataset) == rows(load(STAYS, **LANDMARK))
    assert ("a", "Na", 140, 2) in rows(dataset)
    assert "999" not in triples(dataset)
    assert "2020" not in triples(dataset)
    assert dataset.cleaning["observation at or after the landmark removed"] == 1
    assert validate(dataset, schema="as_is").verdict == "Passed. Not verified: proxies (too few patients)."


def test_an_open_encounter_keeps_its_early_results_and_loses_its_end_and_diagnoses(load, rows):
    text = "".join(
        f""":{who} :visit [ :start "2020-01-01T00:00:00" ; :end "2020-01-0{end}T12:00:00" ;
            :has [ :code "K" ; :value 4 ; :at "2020-01-01T01:00:00" ], [ :code "I10" ] ] ."""
        for who, end in [("a", 1), ("b", 9)]
    )
    found = rows(load(text, drop=["late"], **LANDMARK | {"admission": "ex:start"}))
    assert [row[1:] for row in found if row[0] == "b"] == [("K", 4, 1)]
    assert ("a", "I10", None, 0) in found


def test_without_time_the_triples_hold_no_more_of_it_than_the_tables(load, triples):
    dataset = load(STAYS + ':a :stay [ :start "2020-01-01" ; :end "2020-01-05" ] .')
    assert len(set(re.findall(r'"20.*dateTime', triples(dataset)))) > 3
    assert len(set(re.findall(r'"20.*dateTime', triples(dataset, "none")))) == 1
    assert validate(dataset, schema="as_is", time="none").passed


def test_a_landmark_needs_admission_and_times(load):
    with pytest.raises(InputError, match=r"needs cohort\.admission"):
        load(STAYS, landmark=24, all_at_risk=True)
    with pytest.raises(InputError, match=r"without a time.*'weight'"):
        load(STAYS + ":a :weight 70 .", **LANDMARK)
    dataset = load(
        STAYS + ":a :weight 70 . :c :weight 1 .", ["ex:a", "ex:b", "ex:c"], baseline=["weight"], **LANDMARK
    )
    assert [(step.reason, step.patients) for step in dataset.exclusions] == [
        ("admission time not recorded", 1)
    ]


def test_validate_takes_paths_for_admission_and_outcomes(load, tmp_path):
    load(STAYS)

    def verdict(**settings):
        return validate(tmp_path / "ward.trig", patients=["ex:a", "ex:b"], **settings)

    assert verdict(admission="ex:period/ex:start", landmark=24).passed
    assert not verdict(admission="ex:period/ex:start", landmark=23).passed
    assert "ex:lab/ex:code=K" in verdict(outcome_terms=["ex:lab/ex:code=K"]).findings[0].problem
    assert verdict(outcome_terms=["ex:stay/ex:code"]).details.absent_terms == ["ex:stay/ex:code"]


def test_one_refusal_names_the_outcome_the_late_record_and_the_untimed_feature(load):
    text = STAYS + ':a :relapse true ; :age 50 ; :lab [ :code "K" ; :value 9 ; :at "2020-01-09T00:00:00" ] .'
    together = r"(?s)gives the outcome away.*before the landmark.*drop=\[outcomes,late\].*'age'.*baseline"
    with pytest.raises(CheckFailed, match=together):
        load(text, **LANDMARK)
    assert len(load(text, drop=["outcomes", "late"], baseline=["age"], **LANDMARK).cohort) == 2
