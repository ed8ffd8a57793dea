"""Term-list precision and recall on the NCBI Disease test split, with the training split's mentions as terms.

python experiments/term_list/run.py FOLDER    # match, save counts.csv, print the table
python experiments/term_list/run.py           # print the table from counts.csv
"""

import sys
from pathlib import Path

import pandas as pd

from cohortkg.communities.notes import TermList

COUNTS = Path(__file__).with_name("counts.csv")


def abstracts(path):
    """PubTator format: a title, an abstract, then a line per mention with offsets into the two joined."""
    for block in path.read_text(encoding="utf-8").strip().split("\n\n"):
        title, abstract, *lines = block.strip().splitlines()
        identifier, _, heading = title.split("|", 2)
        mentions = [line.split("\t") for line in lines]
        text = f"{heading} {abstract.split('|', 2)[2]}"
        yield identifier, text, {(int(start), int(end)): term for _, start, end, term, *_ in mentions}


def count(folder):
    training = abstracts(folder / "NCBItrainset_corpus.txt")
    terms = TermList({term for *_, mentions in training for term in mentions.values()})
    rows = []
    for identifier, text, true in abstracts(folder / "NCBItestset_corpus.txt"):
        found = {(mention.start, mention.end) for mention in next(terms.find([text]))}
        touching = [(a, b) for a in found for b in true if a[0] < b[1] and b[0] < a[1]]
        overlaps = (len({pair[side] for pair in touching}) for side in (0, 1))
        rows.append((identifier, len(true), len(found), len(found & true.keys()), *overlaps))
    columns = ["abstract", "true", "found", "exact", "found_overlapping", "true_overlapped"]
    return pd.DataFrame(rows, columns=columns)


def table(counts):
    total = counts.drop(columns="abstract").sum()
    lines = ["| match | precision | recall | F1 |", "|---|---|---|---|"]
    for name, right, reached in (
        ("exact span", total["exact"], total["exact"]),
        ("any overlap", total["found_overlapping"], total["true_overlapped"]),
    ):
        precision, recall = right / total["found"], reached / total["true"]
        f1 = 2 * precision * recall / (precision + recall)
        lines.append(f"| {name} | {precision:.3f} | {recall:.3f} | {f1:.3f} |")
    return "\n".join(lines)


if __name__ == "__main__":
    if len(sys.argv) > 1:
        count(Path(sys.argv[1])).to_csv(COUNTS, index=False, lineterminator="\n")
    print(table(pd.read_csv(COUNTS)))
