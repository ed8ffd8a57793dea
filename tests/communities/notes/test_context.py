import random
import re

import pandas as pd
import pytest

from cohortkg.communities.notes import Mention, TermList, extract, read_notes
from cohortkg.communities.notes.context import Cue, statuses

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
    # A cue counts even directly after a phrase that only looks like one.
    "[-Fever] denied, no [-cough].",
    "[-Gout] was ruled out without [-fever].",
    "No [-fever] and the swab was negative but [+cough] persists.",
    # "Negative for" and its like speak of what follows.
    "Review of symptoms is negative for [-gout].",
    "The panel was negative for [-lupus] but positive for [+thyroiditis].",
    "With his [+angina] in mind the tracing was entirely negative for [-ischemia].",
    "She was ruled out for [-infarction].",
    "He was not found to have [-pneumonia].",
    "She did not present with [-fever].",
    "Stool -ve for [-giardiasis], +ve for [+cholera].",
    "[-HIV]-ve. [+Hepatitis] +ve.",
    # Forms.
    "[-itch]: no\n[+cough]: yes\n[+rash]: yes",
    "[-Itch]: No  [+Cough]: Yes  [-Rash]: No",
    "[-Itch]: No [+Cough]: Yes [-Rash]: No",
    "[-Eczema]? No. [+Gout]? Yes.",
    "[-Itch] - no\n[+Cough] - yes",
    "[-Itch] No\r\n[+Cough] Yes",
    "Driver: No\n[+GOUT] since last year",
    "[-Fever], [-chills] or [-sweats]: no",
    "[+Cough]: three days, [-fever]: no",
    "☐ [-fever] ☒ [+cough] ☐ [-rash]",
    "[-Fever]: ☐ Yes ☒ No\n[+Cough]: ☒ Yes ☐ No",
    "Neck:  No   [-GOITER].  Lungs: no [-rales].",
    "The heart sounds are normal and the abdomen is soft. Lungs today: no\n[-wheeze] or [-rales].",
    # Relatives.
    "The family medical history includes [^gout].",
    "His mother is 77 and has [^glaucoma].",
    "[^Eczema] in a paternal uncle.",
    "He has a younger sister with [^lupus].",
    "Her brother does not have [-asthma].",
    "Her father had a [^stroke]. He later had [^dementia].",
    "His father had a [^stroke]. He has a [+cough].",
    "Family history: Mother died young. She had [^lupus]. Also [^gout].\nPlan: treat the [+cough].",
    "Family History\n\n[^Gout]. [^Asthma].\n\n[+Cough] today.",
    "Mother has been giving syrup for the [+cough].",
    "Mom thinks the baby has a [+rash].",
    "A mother of two, she has [+migraine].",
    "After exposure to a sibling with [^measles].",
    "The child has a [+fever].",
    "Her husband called because of the [+fever].",
    # The end of a clause, or a heading.
    "A woman with no past history came to the unit with [+cough] and a [+rash].",
    "A boy, born to consanguineous parents, was admitted with [+ataxia].",
    "ULTRASOUND WITHOUT DOPPLER  HISTORY: [+jaundice].",
    "ULTRASOUND WITHOUT DOPPLER INDICATION: [+jaundice].",
    "Denies the following: [-fever], [-cough].",
    "He has never been diagnosed with [-asthma].",
    "She was never hospitalized or admitted for treatment. No history of [-gout].",
    "No allergies, [-asthma] or [-eczema].",
    "No h/o [-asthma], h/o [+migraine].",
    "Denies [-angina], history of [-stroke] or [-syncope].",
    "Without [-fever] he remains tachycardic with [+anemia].",
    # What cannot be excluded, and advice.
    "It was not possible to exclude [?lymphoma].",
    "[?Lymphoma] cannot be definitively ruled out.",
    "[?Lymphoma] is hard to rule out.",
    "Ring us for any [?cough].",
    "She does not report any [-cough].",
    "They report a [+cough].",
]
MARKS = {"+": "affirmed", "-": "negated", "?": "hypothetical", "^": "family"}


def parse(case):
    note, mentions, expected = "", [], []
    for before, mark, text in re.findall(r"([^\[]*)(?:\[(.)([^\]]*)\])?", case):
        note += before + text
        if mark:
            mentions.append(Mention(len(note) - len(text), len(note)))
            expected.append(MARKS[mark])
    return note, mentions, expected


@pytest.mark.parametrize("case", CASES)
def test_status(case):
    note, mentions, expected = parse(case)
    assert statuses(note, mentions) == expected


@pytest.mark.parametrize(
    ("case", "cue"),
    [
        ("Kein [-Fieber].", Cue("kein", "negated")),
        ("[-Fever] n.a.d., [+cough] worse.", Cue("N.A.D.", "negated", "after")),
        ("Query [?sepsis].", Cue("query", "hypothetical")),
        ("Donor with [^hepatitis].", Cue("donor", "family")),
        ("No let-up in the [+cough].", Cue("no let up", "affirmed")),
        ("No [-fever], ongoing [+cough].", Cue("ongoing", "affirmed")),
    ],
)
def test_a_users_cue_changes_the_status(case, cue):
    note, mentions, expected = parse(case)
    assert statuses(note, mentions, [cue]) == expected != statuses(note, mentions)


def test_every_mention_gets_a_status_whatever_surrounds_it():
    words = re.findall(r"\w+|\W", re.sub(r"\[.[^\]]*\]", " gout ", " ".join(CASES)))
    draw, terms = random.Random(0), TermList(["gout"])
    for _ in range(150):
        note = draw.choice(["", " "]).join(draw.choices(words, k=80))
        mentions = next(terms.find([note]))
        assert len(statuses(note, mentions)) == len(mentions)


def test_only_what_the_patient_has_makes_an_edge_and_the_rest_is_counted():
    texts = [
        "Denies fever",
        "no evidence of pneumonia",
        "mother had breast cancer",
        "no relief of chest pain",
    ]
    notes = read_notes(pd.DataFrame({"patient": list("abcd"), "note": texts}))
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
