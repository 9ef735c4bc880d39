"""Each vector gets its own label, however the two files order their rows."""

import json
from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import pcabench
from tests.io.forms import listed, refusal, sample, written

X, Y = sample(40)
NAMES = np.array([f"img_{n}.jpg" for n in range(40)])
NUMBERS = np.random.default_rng(0).choice(10**6, 40, replace=False)
ORDER = np.random.default_rng(1).permutation(40)
COUNT = np.arange(40)
VECTORS = listed(X, Y).drop(columns="label")
SAVERS = {
    "y.csv": lambda frame, path: frame.to_csv(path, index=False),
    "indexed.csv": lambda frame, path: frame.to_csv(path),
    "y.tsv": lambda frame, path: frame.to_csv(path, sep="\t", index=False),
    "y.parquet": pd.DataFrame.to_parquet,
    "y.jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "y.json": pd.DataFrame.to_json,
    "y.xlsx": lambda frame, path: frame.to_excel(path, index=False),
    "headless.csv": lambda frame, path: frame.to_csv(path, index=False, header=False),
    "headless.txt": lambda frame, path: frame.to_csv(path, index=False, header=False),
    "semicolons.txt": lambda frame, path: frame.to_csv(path, sep=";", index=False, header=False),
    "mapping.json": lambda f, path: path.write_text(json.dumps(dict(f.to_numpy().tolist()))),
}


def labels_file(folder, order=ORDER, **columns):
    pd.DataFrame(columns).assign(label=Y).iloc[order].to_csv(folder / "y.csv", index=False)
    return folder / "y.csv"


@pytest.mark.parametrize("form", SAVERS)
@pytest.mark.parametrize(
    ("own", "theirs", "keys"),
    [
        ("custom_id", "custom_id", NAMES),
        ("doc_id", "Doc_ID", COUNT),
        ("filename", "filename", NAMES),
        ("accession", "accession", NUMBERS),
        ("_id", "corpus-id", NUMBERS),
        ("path", "picture", NAMES),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_key_matches_the_rows_whatever_it_is_called(own, theirs, keys, form, tmp_path):
    rng = np.random.default_rng(len(own + form))
    rows, path = rng.permutation(40)[:35], tmp_path / form
    SAVERS[form](pd.DataFrame({theirs: keys, "label": Y}).iloc[rng.permutation(40)], path)
    VECTORS.assign(**{own: keys}).iloc[rows].to_csv(tmp_path / "X.csv")
    data = pcabench.load(tmp_path / "X.csv", path)
    np.testing.assert_array_equal(data.X, X[rows])
    assert data.y.tolist() == Y[rows].tolist()
    assert ', matched by "' in data.notes[0]
    assert data.notes[0].endswith('; ignored "Unnamed: 0".')


def test_keys_in_memory_and_in_arrays(tmp_path):
    by_name = pd.Series(Y, index=NAMES).iloc[ORDER]
    np.savez(tmp_path / "a.npz", X=X, names=np.char.encode(NAMES))
    for vectors in (pd.DataFrame(X, index=NAMES), tmp_path / "a.npz"):
        for labels in (by_name, by_name.to_dict(), by_name.rename("kind").reset_index()):
            assert pcabench.load(vectors, labels).y.tolist() == Y.tolist()


UUIDS = [UUID(int=int(n) ** 6) for n in NUMBERS]
DAYS = pd.date_range("2020", periods=40)


@pytest.mark.parametrize(
    ("own", "theirs", "form"),
    [
        (pa.array([key.bytes for key in UUIDS], pa.uuid()), list(map(str, UUIDS)), "y.csv"),
        ([key.bytes for key in UUIDS], [key.bytes for key in UUIDS], "y.parquet"),
        (DAYS, DAYS, "y.parquet"),
        (DAYS, DAYS, "y.csv"),
        (DAYS.date, DAYS, "y.xlsx"),
        (NUMBERS / 7, NUMBERS / 7, "y.csv"),
    ],
    ids=["uuid", "bytes", "times", "times as text", "dates", "fractions"],
)
def test_a_key_of_any_type_matches_the_rows(own, theirs, form, tmp_path):
    SAVERS[form](pd.DataFrame({"taken": theirs, "label": Y}).iloc[ORDER], tmp_path / form)
    vectors = pa.table({"taken": own, "embedding": list(X)})
    assert pcabench.load(vectors, tmp_path / form).y.tolist() == Y.tolist()


def test_columns_of_other_types_do_not_stand_in_the_way():
    odd = {
        "digest": [None, *[b"\xff"] * 39],
        "image": [bytes([n]) * 99 for n in COUNT],
        "never": pa.nulls(40, pa.timestamp("s")),
        "zoned": pa.array(COUNT // 2, pa.timestamp("ns", "Asia/Tokyo")),
        "far": pa.array([2**62, None] * 20, pa.timestamp("us")),
        "hour": pa.array(COUNT // 2, pa.time64("ns")),
        "took": pa.array(COUNT // 2, pa.duration("s")),
        "span": [pa.MonthDayNano([1, 2, 3])] * 40,
    }
    vectors, labels = pa.table(odd | {"embedding": list(X)}), pa.table(odd | {"label": Y})
    assert pcabench.load(vectors, labels).y.tolist() == Y.tolist()


def test_two_lists_of_one_document_are_matched_by_their_ids():
    vectors = [{"id": name, "values": row} for name, row in zip(NAMES, X.tolist(), strict=True)]
    labels = [{"id": NAMES[row], "label": Y[row]} for row in ORDER]
    assert pcabench.load({"vectors": vectors, "answers": labels}).y.tolist() == Y.tolist()
    assert "no row for these ids" in refusal({"vectors": vectors, "answers": labels[1:]})


def test_file_names_match_however_their_accents_are_encoded(tmp_path):
    path = labels_file(tmp_path, file=["caf\xe9 " + name for name in NAMES])
    vectors = VECTORS.assign(file=["cafe\u0301 " + name for name in NAMES])
    assert pcabench.load(vectors, path).y.tolist() == Y.tolist()


def test_every_role_follows_the_key(tmp_path):
    split = np.where(COUNT < 30, "train", "test")
    path = labels_file(tmp_path, id=NUMBERS.astype(float), split=split, group=COUNT // 2)
    data = pcabench.load(VECTORS.assign(id=NUMBERS), path, split=path, groups=path)
    assert (data.split.tolist(), data.groups.tolist()) == (split.tolist(), list(COUNT // 2))


def test_only_the_rows_that_have_a_vector_need_a_label():
    labels = pd.DataFrame({"name": NAMES, "label": np.where(COUNT < 30, Y, None)})[::-1]
    assert pcabench.load(VECTORS.assign(name=NAMES)[:30], labels).y.tolist() == Y[:30].tolist()
    assert "row 9 (counted from 0)" in refusal(VECTORS.assign(name=NAMES), labels)


def test_vectors_of_one_document_share_its_label(tmp_path):
    path = labels_file(tmp_path, doc_id=NAMES)
    data = pcabench.load(VECTORS.assign(doc_id=NAMES[COUNT // 2]), path)
    assert data.y.tolist() == Y[COUNT // 2].tolist()


@pytest.mark.parametrize(
    ("own", "theirs"),
    [
        ({}, {"id": NAMES}),
        ({"Unnamed: 0": COUNT}, {"Unnamed: 0": ORDER}),
        ({"Unnamed: 0": 2 + ORDER}, {"id": 3 + ORDER}),
        ({"index": COUNT}, {"id": ORDER}),
        ({"id": COUNT}, {"rank": ORDER}),
        ({"id": COUNT}, {"line_id": COUNT + 1}),
        ({"source": Y, "score": X[:, 0]}, {"source": Y, "score": X[:, 0].round(2)}),
        ({"text": NAMES}, {"text": [*NAMES[:30], *(name[:-1] for name in NAMES[30:])]}),
    ],
)
def test_position_is_used_and_said_where_no_key_is_shared(own, theirs, tmp_path):
    data = pcabench.load(VECTORS.assign(**own), labels_file(tmp_path, COUNT, **theirs))
    assert data.y.tolist() == Y.tolist()
    assert "in y.csv, matched by position" in data.notes[0]


@pytest.mark.parametrize(
    ("own", "theirs", "cause"),
    [
        ({"name": NAMES}, {"name": ["x", *NAMES[1:]]}, 'no row for these ids: "img_0.jpg"'),
        ({"name": NAMES}, {"name": [NAMES[1], *NAMES[1:]]}, 'y.csv has "img_1.jpg" twice'),
        ({"doc_id": NAMES[COUNT // 2]}, {"doc_id": NAMES[COUNT // 2]}, '.jpg" twice'),
        ({"doc_id": NAMES}, {"doc_id": COUNT}, 'against "img_0.jpg", "img_1.jpg"'),
        ({"sku": NAMES}, {"sku": np.char.upper(NAMES)}, "no value in common"),
        ({"id": COUNT, "name": NAMES}, {"id": ORDER, "name": NAMES}, "pair the rows differently"),
    ],
)
def test_keys_that_do_not_fit_are_errors_with_examples(own, theirs, cause, tmp_path):
    assert cause in refusal(VECTORS.assign(**own), labels_file(tmp_path, **theirs))


def answer(rows):
    return [{"object": "embedding", "index": n, "embedding": X[r].tolist()} for n, r in rows]


@pytest.mark.parametrize("batches", [1, 4])
def test_the_index_of_a_response_gives_the_order(batches, tmp_path):
    rng = np.random.default_rng(batches)
    parts = (rng.permutation(list(enumerate(rows))).tolist() for rows in np.split(COUNT, batches))
    responses = [{"object": "list", "data": answer(part)} for part in parts]
    path = written(tmp_path / "a.json", "\n".join(map(json.dumps, responses)))
    for given in (path, responses):
        data = pcabench.load(given, Y)
        np.testing.assert_array_equal(data.X, X)
        assert 'rows in the order of "index"' in data.notes[0]


def test_so_does_that_of_a_response_with_other_fields():
    data = [{"index": int(n), "embedding": X[n].tolist(), "tokens": 5} for n in ORDER]
    np.testing.assert_array_equal(pcabench.load({"data": data}).X, X)


def test_labels_beside_a_response_follow_its_index():
    data = pcabench.load({"data": answer(zip(ORDER, ORDER, strict=True)), "labels": Y.tolist()})
    np.testing.assert_array_equal(data.X, X)
    assert data.y.tolist() == Y.tolist()


@pytest.mark.parametrize("orient", ["records", "table"])
def test_the_index_of_a_saved_frame_does_not(orient, tmp_path):
    frame = listed(X, Y).iloc[ORDER]
    frame = frame.reset_index() if orient == "records" else frame[["embedding"]]
    frame.to_json(tmp_path / "a.json", orient=orient)
    np.testing.assert_allclose(pcabench.load(tmp_path / "a.json").X, X[ORDER], atol=1e-9)


def test_batch_output_is_matched_by_its_custom_id_and_a_failed_request_is_named(tmp_path):
    def line(row):
        body = {"object": "list", "data": answer([(0, row)]), "usage": {"total_tokens": 8}}
        response = {"status_code": 200, "body": body} if row != 7 else None
        return json.dumps({"id": f"batch_req_{row}", "custom_id": NAMES[row], "response": response})

    path = written(tmp_path / "output.jsonl", "\n".join(map(line, ORDER)))
    labels = labels_file(tmp_path, COUNT, id=COUNT, custom_id=NAMES)
    assert f"counted from 0: {ORDER.tolist().index(7)}." in refusal(path, labels)
    data, kept = pcabench.load(path, labels, drop_nonfinite=True), ORDER[ORDER != 7]
    np.testing.assert_array_equal(data.X, X[kept])
    assert data.y.tolist() == Y[kept].tolist()
