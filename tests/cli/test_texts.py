import os

import numpy as np
import pandas as pd

import umap_ext
from tests.samples import label_agreement

TOPICS = {"pets": ["cat", "dog", "fur", "paw", "vet"], "sky": ["sun", "moon", "star", "comet", "orbit"]}


def save_text_model(folder, seed):
    """The smallest model there is: a mean of word vectors."""
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import StaticEmbedding
    from tokenizers import Tokenizer, models, pre_tokenizers

    words = ["?", *TOPICS["pets"], *TOPICS["sky"]]
    tokenizer = Tokenizer(models.WordLevel({word: n for n, word in enumerate(words)}, unk_token="?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    vectors = np.random.default_rng(seed).normal(size=(len(words), 32)).astype(np.float32)
    model = SentenceTransformer(modules=[StaticEmbedding(tokenizer, vectors)], device="cpu")
    model.save(folder, create_model_card=False)
    return model


def test_texts_are_embedded_and_transform_does_it_alike(command):
    rng, encoder = np.random.default_rng(0), save_text_model("words", 0)
    topics = rng.choice(list(TOPICS), 120)
    table = pd.DataFrame({"Text": [" ".join(rng.choice(TOPICS[t], 9)) for t in topics], "topic": topics})
    table[:100].to_csv("a.csv", index=False)
    table[100:][["Text"]].to_csv("new.csv", index=False)

    command("embed a.csv --text-column text --text-model words -o b.csv --save-model m.umap")
    command("transform m.umap new.csv -o new.npy")
    written, model = pd.read_csv("b.csv"), umap_ext.load("m.umap")
    assert written[["Text", "topic"]].equals(table[:100])
    assert model.metric == "cosine"
    assert label_agreement(written[["umap0", "umap1"]].to_numpy(), topics[:100]) > 0.95
    expected = model.transform(encoder.encode(table["Text"][100:].tolist()))
    np.testing.assert_allclose(np.load("new.npy"), expected, atol=1e-3)

    os.rename("words", "moved")
    assert "--text-model" in command("transform m.umap new.csv -o c.npy", check=False).err
    command("transform m.umap new.csv -o c.npy --text-model moved")
    np.testing.assert_array_equal(np.load("c.npy"), np.load("new.npy"))
    save_text_model("words", 1)
    assert "not the text model" in command("transform m.umap new.csv -o c.npy", check=False).err
