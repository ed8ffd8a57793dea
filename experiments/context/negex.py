"""Precision and recall of negation on the NegEx test kit.

python experiments/context/negex.py rsAnnotations-1-120-random.txt
"""

import sys
from pathlib import Path

from sklearn.metrics import confusion_matrix

from cohortkg.communities.notes import Mention
from cohortkg.communities.notes.context import statuses


def judge(path):
    """Whether each row is labelled as negated, and whether the cues read it so."""
    for line in path.read_text(encoding="utf-8", errors="replace").splitlines()[1:]:
        _, condition, sentence, label, *_ = line.split("\t")
        condition = condition.strip()
        # The kit puts the condition in capitals. In a few rows it runs past the sentence, and is not found.
        start = sentence.find(condition.upper())
        start = start if start >= 0 else sentence.find(condition)
        if start >= 0:
            found = statuses(sentence, [Mention(start, start + len(condition))])
            yield label == "Negated", found == ["negated"]


if __name__ == "__main__":
    (right, false), (missed, found) = confusion_matrix(*zip(*judge(Path(sys.argv[1])), strict=True))
    print(f"{right + false + missed + found} rows. Negated: {found} found, {missed} missed, {false} false.")
    print(f"Precision {found / (found + false):.3f}, recall {found / (found + missed):.3f}.")
