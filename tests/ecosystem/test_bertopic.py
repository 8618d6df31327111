import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from umap_ext import UMAP

THEMES = [
    ["goal", "match", "striker", "league", "referee"],
    ["orbit", "rocket", "planet", "comet", "launch"],
    ["flour", "oven", "butter", "dough", "yeast"],
]


def corpus(count, seed):
    rng, themes = np.random.default_rng(seed), np.arange(count) % len(THEMES)
    documents = [" ".join(rng.choice(THEMES[theme], 8)) for theme in themes]
    return documents, (np.eye(32)[themes] + rng.normal(0, 0.08, (count, 32))).astype(np.float32), themes


def topic_model():
    from bertopic import BERTopic  # it imports umap-learn, which only one worker should compile

    reducer = UMAP(n_neighbors=15, n_components=5, min_dist=0.0, metric="cosine", random_state=0)
    return BERTopic(umap_model=reducer, min_topic_size=30)


@pytest.fixture(scope="module")
def fitted():
    documents, embeddings, _ = corpus(240, 0)
    return topic_model().fit(documents, embeddings)


def test_fit_finds_the_themes(fitted):
    assert adjusted_rand_score(corpus(240, 0)[2], fitted.topics_) == 1
    assert fitted.umap_model.embedding_.shape == (240, 5)
    for theme, words in enumerate(THEMES):
        assert {word for word, _ in fitted.get_topic(fitted.topics_[theme])[:5]} == set(words)


def test_transform_of_fitted_and_new_documents(fitted):
    documents, embeddings, _ = corpus(240, 0)
    assert list(fitted.transform(documents[:50], embeddings[:50])[0]) == fitted.topics_[:50]
    documents, embeddings, themes = corpus(30, 1)
    assert list(fitted.transform(documents, embeddings)[0]) == [fitted.topics_[theme] for theme in themes]


def test_save_and_load(fitted, tmp_path):
    documents, embeddings, _ = corpus(30, 1)
    fitted.save(str(tmp_path / "topics"), serialization="pickle")
    loaded = type(fitted).load(str(tmp_path / "topics"))
    assert isinstance(loaded.umap_model, UMAP)
    np.testing.assert_array_equal(
        loaded.transform(documents, embeddings), fitted.transform(documents, embeddings)
    )


def test_partly_labelled_fit():
    documents, embeddings, themes = corpus(240, 0)
    model = topic_model().fit(documents, embeddings, y=np.where(np.arange(240) < 100, themes, -1))
    assert adjusted_rand_score(themes, model.topics_) == 1
    assert (model.umap_model.graph_ != topic_model().umap_model.fit(embeddings).graph_).nnz


def test_the_default_model_under_install_finds_the_topics_that_umap_learns_does(request, tmp_path):
    from bertopic import BERTopic

    def topics():
        BERTopic(min_topic_size=30).fit(*corpus(240, 0)[:2]).save(
            str(tmp_path / "topics"), serialization="pickle"
        )
        loaded = BERTopic.load(str(tmp_path / "topics"))
        return type(loaded.umap_model), [*loaded.topics_, *loaded.transform(*corpus(30, 1)[:2])[0]]

    stock_kind, stock = topics()
    request.getfixturevalue("installed")
    kind, found = topics()
    assert kind is UMAP is not stock_kind
    assert adjusted_rand_score(stock, found) == 1
