import re

import pandas as pd
import pytest

from cohortkg.communities.notes import Mention, Notes, TermList, extract
from cohortkg.communities.notes.context import statuses

# Brackets mark each mention and its status: + affirmed, - negated, ? hypothetical, ^ family.
CASES = [
    "Denies [-fever].",
    "no evidence of [-pneumonia]",
    "mother had [^breast cancer]",
    "no relief of [+chest pain]",
    "DENIES [-FEVER], [-CHILLS] OR [-COUGH]",
    "He denies [-fever] but has a [+cough].",
    "She denies [-fever] and reports [+cough].",
    "No [-fever]. [+Cough] is worse.",
    "No [-fever]; [+cough] is worse.",
    "He doesn’t have [-asthma].",
    "He does not smoke and has [+asthma].",
    "He denies\n[-fever] and\n[-chills].",
    "No [-fever]\n[+Cough] for a week",
    "- no [-fever]\n- [+cough]",
    "Ibuprofen didn't relieve the [+headache].",
    "No change in his [+angina].",
    "She cannot walk far with her [+arthritis].",
    "[+Migraine without aura] and [+nausea].",
    "[+Chest pain] without radiation, with [+nausea].",
    "[+Cough] persists, [-pneumonia] was ruled out.",
    "[-Pneumonia] was ruled out, [+asthma] confirmed.",
    "A man with [+asthma] denied [-fever].",
    "[-Fever]: no",
    "[+Diabetes]: no [-retinopathy].",
    "He is [-pain]-free.",
    "Gram-negative [+sepsis].",
    "No history, per Dr. Lee, of [-stroke].",
    "[?Pneumonia] cannot be ruled out.",
    "Rule out [?sepsis].",
    "Return if she has [?fever].",
    "[?Pneumonia] vs. [?embolism].",
    "Concern for [?embolism] given the [+hemoptysis].",
    "[+Cough], [?pneumonia] unlikely.",
    "Family history of [^diabetes] and [^gout].",
    "No family history of [-diabetes].",
    "[^Colon cancer] in her father.",
    "His father died of a [^stroke], and he has [+hypertension].",
    "Her mother, 72, has [^diabetes].",
    "Mother reports [+fever] and [+cough].",
    "Mother measured a [+fever] at home.",
    "Parents have noticed a [+tremor].",
    "Brought in by his wife with [+confusion].",
    "Family History:\n[^Diabetes]\nMother: [^gout]\n[^Asthma]: aunt\nAssessment:\n[+Pneumonia]",
    "FAMILY HISTORY:\r\n- [^diabetes]\r\n\r\n[+Cough] today.",
    "Family history: [^diabetes]; [^gout]. He has [+asthma].",
]
MARKS = {"+": "affirmed", "-": "negated", "?": "hypothetical", "^": "family"}


@pytest.mark.parametrize("case", CASES)
def test_status(case):
    note, mentions, expected = "", [], []
    for before, mark, text in re.findall(r"([^\[]*)(?:\[(.)([^\]]*)\])?", case):
        note += before + text
        if mark:
            mentions.append(Mention(len(note) - len(text), len(note)))
            expected.append(MARKS[mark])
    assert statuses(note, mentions) == expected


def test_only_what_the_patient_has_makes_an_edge_and_the_rest_is_counted():
    texts = [
        "Denies fever",
        "no evidence of pneumonia",
        "mother had breast cancer",
        "no relief of chest pain",
    ]
    notes = Notes.create(pd.DataFrame({"patient": list("abcd"), "note": texts}))
    terms = TermList(["fever", "pneumonia", "breast cancer", "chest pain"])
    found = extract(notes, terms)
    assert found.edges.to_numpy().tolist() == [["d", "chest pain"]]
    assert found.cleaning == {
        "family mentions, which make no edge": 1,
        "negated mentions, which make no edge": 2,
    }
    assert len(extract(notes, terms, context=False).edges) == 4


def test_a_note_without_full_stops_is_read_to_its_end():
    note = "gout and " * 3000 + "denies fever"
    found = statuses(note, next(TermList(["gout", "fever"]).find([note])))
    assert found == ["affirmed"] * 3000 + ["negated"]
