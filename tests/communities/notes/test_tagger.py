import os

import pandas as pd
import pytest

from cohortkg.communities.notes import Tagger, TaggerSettings, extract, read_notes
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


def tiny_config(words, positions):
    import transformers

    labels = dict(enumerate(["O", "B-DISEASE", "I-DISEASE"]))
    return transformers.BertConfig(
        vocab_size=words,
        hidden_size=3,
        num_hidden_layers=0,
        max_position_embeddings=positions,
        id2label=labels,
    )


def save_model(folder, *, head=True):
    """A BERT of 16 positions whose label depends on the word alone, and whose tokenizer declares no limit."""
    import torch
    import transformers

    model = transformers.BertForTokenClassification(tiny_config(len(WORDS), positions=16))
    embeddings = model.bert.embeddings
    with torch.no_grad():
        embeddings.word_embeddings.weight.copy_(torch.eye(3)[[TAGS.get(word, 0) for word in WORDS]])
        model.classifier.weight.copy_(torch.eye(3))
    (model if head else model.bert).save_pretrained(folder)
    transformers.BertTokenizer(vocab={word: i for i, word in enumerate(WORDS)}).save_pretrained(folder)
    return str(folder)


def save_subword_model(folder, kind):
    """Like `save_model`, with a tokenizer that marks the starts of words and not their continuations."""
    import tokenizers
    import torch
    import transformers

    space = "Ġ" if kind == "byte-level" else "▁"
    tags = {"_gout": 1, "gout": 1, "_rheum": 1, "atism": 1, "_chest": 1, "_pain": 2}
    pieces = ["<unk>", "<pad>", "_", "_well", *".,;()/\n", "Ċ", *tags]
    tokenizer = tokenizers.Tokenizer(
        tokenizers.models.Unigram([(piece.replace("_", space), -1.0) for piece in pieces], unk_id=0)
    )
    if kind == "byte-level":
        tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel()
        tokenizer.post_processor = tokenizers.processors.ByteLevel(trim_offsets=True)
    else:
        tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace()
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, unk_token="<unk>", pad_token="<pad>"
    ).save_pretrained(folder)
    model = transformers.BertForTokenClassification(tiny_config(len(pieces), positions=64))
    with torch.no_grad():
        weights = torch.eye(3)[[tags.get(piece, 0) for piece in pieces]]
        model.bert.embeddings.word_embeddings.weight.copy_(weights)
        # As in a trained model, punctuation is more surely no disease than a word is one.
        model.classifier.weight.copy_(torch.diag(torch.tensor([3.0, 1, 1])))
    model.save_pretrained(folder)
    return str(folder)


def tagger(model, cache=None, **settings):
    return Tagger(TaggerSettings(model, **settings), cache)


def texts(finder, note):
    return [note[mention.start : mention.end] for mention in next(finder.find([note]))]


def test_windows_lose_and_repeat_nothing_wherever_they_fall(tmp_path):
    finder = tagger(save_model(tmp_path))
    for shift in range(12):
        note = "well " * shift + "Chest pain well rheumatism gout. " * 8
        assert texts(finder, note) == ["Chest pain", "rheumatism", "gout"] * 8


@pytest.mark.parametrize("kind", ["byte-level", "sentencepiece"])
def test_punctuation_is_no_part_of_a_word_whatever_the_tokenizer(tmp_path, kind):
    finder = tagger(save_subword_model(tmp_path, kind))
    note = "well gout, rheumatism; chest pain. (gout) well\ngout/gout."
    assert texts(finder, note) == ["gout", "rheumatism", "chest pain", "gout", "gout", "gout"]


def test_without_the_default_model_the_command_says_what_to_do_offline(cli, monkeypatch, tmp_path):
    import transformers

    def offline(*_, **__):
        raise OSError("We couldn't connect.\nCheck your connection.")

    monkeypatch.setattr(transformers.AutoConfig, "from_pretrained", offline)
    (tmp_path / "notes.csv").write_text("patient,note\na,Has gout.\n")
    finished = cli("communities", "notes=notes.csv")
    assert finished.status == 2
    assert all(
        text in finished.err for text in ("default model", "terms=FILE", "ner.model=FOLDER", "connect")
    )


def test_the_cache_serves_until_the_note_or_the_model_changes(tmp_path, monkeypatch):
    model, cache = save_model(tmp_path / "model"), tmp_path / "cache.sqlite"
    assert texts(tagger(model, cache=cache), "well gout") == ["gout"]
    monkeypatch.setattr(Tagger, "_entities", lambda self, note: [])
    assert texts(tagger(model, cache=cache), "well gout") == ["gout"]
    assert texts(tagger(model, cache=cache, min_score=1), "well gout") == []
    assert texts(tagger(model, cache=cache), "gout well") == []
    os.utime(tmp_path / "model/model.safetensors", (0, 0))
    assert texts(tagger(model, cache=cache), "well gout") == []


def test_an_unfit_model_is_explained(tmp_path):
    with pytest.raises(InputError, match="terms=FILE"):
        tagger(str(tmp_path))
    with pytest.raises(InputError, match="would be random"):
        texts(tagger(save_model(tmp_path, head=False)), "gout")
    with pytest.raises(InputError, match="DISEASE"):
        tagger(str(tmp_path), labels=("DRUG",))


def test_the_command_takes_a_model_folder(cli, tmp_path):
    (tmp_path / "notes.csv").write_text("patient,note\na,Has gout.\nb,Has gout. Denies chest pain.\n")
    finished = cli(
        "communities", "notes=notes.csv", f"ner.model={save_model(tmp_path / 'm')}", "export=[]", "out=o"
    )
    assert finished.status == 0
    assert (tmp_path / "o/private/edges.csv").read_text() == "patient,disease\na,gout\nb,gout\n"


@pytest.mark.download
@pytest.mark.slow
def test_a_model_from_the_hub_reads_a_long_note_to_its_end():
    """A general model stands in for a clinical one, with places for diseases."""
    note = (
        "Angela Merkel lives in Berlin. "
        + "The day was quiet. " * 130
        + "She denies visiting Paris. She saw Rome."
    )
    try:
        finder = tagger("dslim/bert-base-NER", labels=("LOC",))
        found = extract(read_notes(pd.DataFrame([("a", note)])), finder)
    except InputError as error:
        if "Cannot load the model" not in str(error):
            raise
        pytest.skip(f"needs dslim/bert-base-NER: {error}")
    assert found.mentions["variant"].tolist() == ["berlin", "paris", "rome"]
    assert found.edges["disease"].tolist() == ["berlin", "rome"]
