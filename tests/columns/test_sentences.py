"""A sentence encoder beside TF-IDF. The model is downloaded once."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
from huggingface_hub import hf_hub_download
from numpy.testing import assert_allclose

import ordsvm
from ordsvm._columns import sentences

NAME = "Xenova/all-MiniLM-L6-v2"
pytestmark = pytest.mark.filterwarnings("ignore:.*has no word that the model knows")
WORDS = {1: ["terrible", "awful", "bad", "dreadful"], 2: ["great", "wonderful", "good", "superb"]}
TABLE = pd.DataFrame(
    [
        (f"a {word} {thing} to see", y)
        for y in WORDS
        for word in WORDS[y]
        for thing in ("film", "show", "story")
    ],
    columns=["review", "y"],
)
NEW = pd.DataFrame({"review": ["horrible", "excellent", None]})


def train(encoder):
    return ordsvm.train(TABLE, "y", method="linear", C=1, roles={"review": "text"}, encoder=encoder)


def test_words_that_training_never_saw_are_understood_and_each_text_is_encoded_once(monkeypatch):
    seen, batch = [], sentences.SentenceModel.encode
    monkeypatch.setattr(
        sentences.SentenceModel, "encode", lambda x, texts: seen.extend(texts) or batch(x, texts)
    )
    model = train(NAME)
    assert sorted(text for text in seen if text != "a trial") == sorted(TABLE.review)
    assert model.predict(NEW)[:2].tolist() == [1, 2]
    assert_allclose(model.latent_score(NEW[:1]), model.latent_score(NEW)[:1], atol=1e-5)


def test_a_missing_or_different_encoder_is_named(tmp_path, monkeypatch):
    (folder := tmp_path / "encoder").mkdir()
    for name in "onnx/model.onnx", "tokenizer.json":
        shutil.copy(hf_hub_download(NAME, name), folder / Path(name).name)
    (model := train(folder)).save(tmp_path / "m")
    scores = model.latent_score(NEW)
    monkeypatch.setattr(sentences, "_LOADED", {})
    with (folder / "tokenizer.json").open("a") as file:
        file.write(" ")
    with pytest.raises(ordsvm.InputError, match="differ from those"):
        ordsvm.load(tmp_path / "m").predict(NEW)
    (folder / "model.onnx").unlink()
    with pytest.raises(ordsvm.InputError, match="was not found"):
        ordsvm.load(tmp_path / "m").predict(NEW)
    assert_allclose(ordsvm.load(tmp_path / "m", encoder=NAME).latent_score(NEW), scores)


def test_a_refit_keeps_the_encoder():
    refitted = train(NAME).refit(TABLE.assign(y=3 - TABLE.y))
    assert refitted.predict(NEW)[:2].tolist() == [2, 1]


def test_an_encoder_needs_text():
    with pytest.raises(ordsvm.InputError, match="no column is read as text"):
        ordsvm.train(TABLE, "y", roles={"review": "category"}, encoder=NAME)
