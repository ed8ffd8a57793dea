"""How often the cues give a mention its labelled status.

python experiments/context/run.py    # print the accuracy on sentences.txt, and each wrong sentence
"""

import re
from pathlib import Path

import pandas as pd

from cohortkg.communities.notes import Mention
from cohortkg.communities.notes.context import statuses

SENTENCES = Path(__file__).with_name("sentences.txt")
MARKS = {"+": "affirmed", "-": "negated", "?": "hypothetical", "^": "family"}


def parse(marked):
    """The text without its marks, its mentions, and their labels."""
    text, mentions, labels = "", [], []
    for before, mark, mention in re.findall(r"([^\[]*)(?:\[(.)([^\]]*)\])?", marked):
        text += before + mention
        if mark:
            mentions.append(Mention(len(text) - len(mention), len(text)))
            labels.append(MARKS[mark])
    return text, mentions, labels


def judge(path=SENTENCES):
    """A row per mention: its sentence, kind, label and the status found."""
    rows = []
    for line in path.read_text(encoding="utf-8").splitlines():
        if line.startswith("## "):
            kind = line.removeprefix("## ")
        elif not line.startswith("#"):
            text, mentions, labels = parse(line.replace("\\n", "\n").replace("\\t", "\t"))
            rows += [(line, kind, *pair) for pair in zip(labels, statuses(text, mentions), strict=True)]
    return pd.DataFrame(rows, columns=["sentence", "kind", "label", "found"])


def table(mentions):
    lines = ["| kind | sentences wholly right | mentions right |", "|---|---|---|"]
    for kind, rows in [*mentions.groupby("kind", sort=False), ("all", mentions)]:
        right = rows["label"] == rows["found"]
        sentences = right.groupby(rows["sentence"]).all()
        lines.append(f"| {kind} | {sentences.sum()} of {len(sentences)} | {right.sum()} of {len(right)} |")
    return "\n".join(lines)


if __name__ == "__main__":
    judged = judge()
    print(table(judged))
    for row in judged[judged["label"] != judged["found"]].itertuples():
        print(f"{row.found} for {row.label}: {row.sentence}")
