import os

import pandas as pd
import pytest

from cohortkg.communities.notes import Notes, TokenClassifier, extract
from cohortkg.errors import InputError

WORDS = [
    "[PAD]",
    "[UNK]",
    "[CLS]",
    "[SEP]",
    "[MASK]",
    "well",
    "gout",
    "chest",
    "pain",
    "rheum",
    "##atism",
    ".",
]
TAGS = {"gout": 1, "chest": 1, "pain": 2, "rheum": 1, "##atism": 1}


def save_model(folder, *, head=True):
    """A BERT of 16 positions whose label depends on the word alone, and whose tokenizer declares no limit."""
    import torch
    import transformers

    labels = dict(enumerate(["O", "B-DISEASE", "I-DISEASE"]))
    config = transformers.BertConfig(
        vocab_size=len(WORDS), hidden_size=3, num_hidden_layers=0, max_position_embeddings=16, id2label=labels
    )
    model = transformers.BertForTokenClassification(config)
    embeddings = model.bert.embeddings
    with torch.no_grad():
        embeddings.word_embeddings.weight.copy_(torch.eye(3)[[TAGS.get(word, 0) for word in WORDS]])
        model.classifier.weight.copy_(torch.eye(3))
    (model if head else model.bert).save_pretrained(folder)
    transformers.BertTokenizer(vocab={word: i for i, word in enumerate(WORDS)}).save_pretrained(folder)
    return str(folder)


def texts(finder, note):
    return [note[mention.start : mention.end] for mention in next(finder.find([note]))]


def test_windows_lose_and_repeat_nothing_wherever_they_fall(tmp_path):
    finder = TokenClassifier(save_model(tmp_path))
    for shift in range(12):
        note = "well " * shift + "Chest pain well rheumatism gout. " * 8
        assert texts(finder, note) == ["Chest pain", "rheumatism", "gout"] * 8


def test_the_cache_serves_until_the_note_or_the_model_changes(tmp_path, monkeypatch):
    model, cache = save_model(tmp_path / "model"), tmp_path / "cache.sqlite"
    assert texts(TokenClassifier(model, cache=cache), "well gout") == ["gout"]
    monkeypatch.setattr(TokenClassifier, "_entities", lambda self, note: [])
    assert texts(TokenClassifier(model, cache=cache), "well gout") == ["gout"]
    assert texts(TokenClassifier(model, cache=cache, min_score=1), "well gout") == []
    assert texts(TokenClassifier(model, cache=cache), "gout well") == []
    os.utime(tmp_path / "model/model.safetensors", (0, 0))
    assert texts(TokenClassifier(model, cache=cache), "well gout") == []


def test_an_unfit_model_is_explained(tmp_path):
    with pytest.raises(InputError, match="terms=FILE"):
        TokenClassifier(str(tmp_path))
    with pytest.raises(InputError, match="would be random"):
        texts(TokenClassifier(save_model(tmp_path, head=False)), "gout")
    with pytest.raises(InputError, match="DISEASE"):
        TokenClassifier(str(tmp_path), labels=["DRUG"])


def test_the_command_takes_a_model_folder(cli, tmp_path):
    (tmp_path / "notes.csv").write_text("patient,note\na,Has gout.\nb,Has gout. Denies chest pain.\n")
    finished = cli(
        "communities", "notes=notes.csv", f"ner.model={save_model(tmp_path / 'm')}", "export=[]", "out=o"
    )
    assert finished.status == 0
    assert (tmp_path / "o/private/edges.csv").read_text() == "patient,disease\na,gout\nb,gout\n"


@pytest.mark.download
def test_a_model_from_the_hub_reads_a_long_note_to_its_end():
    """A general model stands in for a clinical one, with places for diseases."""
    note = (
        "Angela Merkel lives in Berlin. "
        + "The day was quiet. " * 130
        + "She denies visiting Paris. She saw Rome."
    )
    try:
        finder = TokenClassifier("dslim/bert-base-NER", labels=["LOC"])
        found = extract(Notes.create(pd.DataFrame([("a", note)])), finder)
    except InputError as error:
        if "Cannot load the model" not in str(error):
            raise
        pytest.skip(f"needs dslim/bert-base-NER: {error}")
    assert found.mentions["variant"].tolist() == ["berlin", "paris", "rome"]
    assert found.edges["disease"].tolist() == ["berlin", "rome"]
