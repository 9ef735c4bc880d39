"""What embedding APIs and vector stores return, as a file and in Python."""

import json

import numpy as np
import pytest

import pcabench
from tests.io.forms import encoded, refusal, sample, written

X, Y = sample()
V, L, IDS = X.tolist(), Y.tolist(), [f"doc-{n}" for n in range(24)]
ROWS = list(zip(IDS, V, L, strict=True))
META = [{"label": label, "year": (1999, "unknown")[n % 2]} for n, label in enumerate(L)]
CHROMA = {"ids": IDS, "embeddings": V, "metadatas": META}
STORES = {
    "chroma": CHROMA | {"documents": None, "uris": None, "included": ["embeddings", "metadatas"]},
    "chroma query": {k: [v] for k, v in (CHROMA | {"distances": X[:, 0].tolist()}).items()},
    "qdrant": {
        "result": {
            "points": [
                {"id": i, "vector": {"dense": v}, "payload": {"label": y}} for i, v, y in ROWS
            ],
            "next_page_offset": None,
        },
        "status": "ok",
    },
    "pinecone": {
        "vectors": {i: {"id": i, "values": v, "metadata": {"label": y}} for i, v, y in ROWS},
        "usage": {"readUnits": 1},
    },
    "weaviate": {
        "objects": [{"class": "Doc", "properties": {"label": y}, "vector": v} for _, v, y in ROWS]
    },
    "graphql": {
        "data": {"Get": {"Doc": [{"label": y, "_more": {"vector": v}} for _, v, y in ROWS]}}
    },
    "elasticsearch": {
        "_shards": {"total": 1},
        "hits": {
            "total": {"value": 24},
            "hits": [{"_id": i, "_source": {"emb": v, "topic": y}} for i, v, y in ROWS],
        },
    },
    "mappings in two orders": {
        "model": "mini",
        "embedding_dict": dict(zip(IDS, V, strict=True)),
        "metadata_dict": dict(zip(IDS[::-1], META[::-1], strict=True)),
    },
    "class names beside the records": {
        "labels": sorted(set(L)),
        "data": [{"embedding": encoded(v), "label": y} for _, v, y in ROWS],
    },
    "pairs": {"version": 2, "rows": [[v, y] for _, v, y in ROWS]},
}


@pytest.mark.parametrize("store", STORES)
def test_one_plain_reading_needs_no_option(store, tmp_path):
    for given in (written(tmp_path / "a.json", json.dumps(STORES[store])), STORES[store]):
        data = pcabench.load(given)
        np.testing.assert_array_equal(data.X.astype(np.float32), X)
        assert data.y.tolist() == L


def test_dotted_paths_choose_among_several(tmp_path):
    points = [
        {"vector": {"title": v[::-1], "body": v}, "payload": {"kind": y, "lang": y[::-1]}}
        for _, v, y in ROWS
    ]
    path = written(tmp_path / "a.json", json.dumps({"result": {"points": points}}))
    assert '"result.points.vector.title", "result.points.vector.body"' in refusal(path)
    for top in ("result.points.", ""):
        data = pcabench.load(path, f"{top}payload.kind", vectors=f"{top}vector.body")
        np.testing.assert_array_equal(data.X, X)
        assert data.y.tolist() == L


TEXTS = [f'text, "number" {n}' for n in range(24)]
PARTS = {"test": slice(18, 24), "train": slice(12), "val": slice(12, 18)}
SPLIT = ["train"] * 12 + ["validation"] * 6 + ["test"] * 6


@pytest.mark.parametrize(
    "part",
    [
        lambda texts, labels: list(zip(texts, labels, strict=True)),
        lambda texts, labels: {"text": texts, "label": labels},
        lambda *columns: [{"text": t, "label": y} for t, y in zip(*columns, strict=True)],
    ],
)
def test_keys_give_the_split(part, tmp_path):
    document = {name: part(TEXTS[rows], L[rows]) for name, rows in PARTS.items()}
    data = pcabench.load(written(tmp_path / "a.json", json.dumps(document)))
    assert (data.texts.tolist(), data.y.tolist(), data.split.tolist()) == (TEXTS, L, SPLIT)


def test_a_hugging_face_data_set_keeps_its_selection_and_its_splits():
    datasets = pytest.importorskip("datasets")
    whole = datasets.Dataset.from_dict({"text": TEXTS, "embedding": X, "label": L})
    rows = [20, 3, 9, 4, 11, 0]
    for given in (whole.select(rows), whole.select(rows).with_format("numpy")):
        data = pcabench.load(given)
        np.testing.assert_array_equal(data.X, X[rows], strict=True)
        assert data.y.tolist() == Y[rows].tolist()
    parts = {name: whole.select(range(24)[rows]) for name, rows in PARTS.items()}
    data = pcabench.load(datasets.DatasetDict(parts))
    np.testing.assert_array_equal(data.X, X)
    assert (data.texts.tolist(), data.y.tolist(), data.split.tolist()) == (TEXTS, L, SPLIT)


@pytest.mark.parametrize("step", ["[", '{"a":', '["]",'])
def test_deep_nesting_is_refused_on_any_line(step, tmp_path):
    text = '{"text": "[[["}\n' * 2 + '{"b":' + step * 200_000
    assert "more than 100 levels" in refusal(written(tmp_path / "a.jsonl", text))
