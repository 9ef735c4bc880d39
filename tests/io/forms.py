"""One data set, saved in each of the ways that people save it, by the libraries that they use.

A form writes into a folder and returns the arguments of `load`.
"""

import base64
import json
import struct
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.io
import scipy.sparse

import pcabench

FORMS = {}


def sample(rows=24, dims=5, labels=("cat", "NA", "007"), seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rows, dims)).astype(np.float32)
    return X, np.array(labels)[rng.permutation(rows) % len(labels)]


def refusal(*arguments, **options):
    """The one line with which `load` refuses this."""
    with pytest.raises(pcabench.InputError) as caught:
        pcabench.load(*arguments, **options)
    assert "\n" not in str(caught.value)
    return str(caught.value)


def written(path, text, encoding="utf-8"):
    path.write_bytes(text.encode(encoding))
    return path


def listed(X, y, cell=np.ndarray.tolist):
    return pd.DataFrame({"embedding": [cell(row) for row in X], "label": y})


def encoded(row):
    return base64.b64encode(struct.pack(f"<{len(row)}f", *row)).decode()


def wide(X, y, prefix=""):
    return pd.DataFrame(X).add_prefix(prefix).assign(label=y)


def saved(name, save, *, beside=False):
    """`save(path, X, y)` makes the file. With `beside`, the labels go into one of their own."""

    def write(folder, X, y):
        save(folder / name, X, y)
        lines = "".join(f"{label}\n" for label in y)
        return folder / name, written(folder / "labels.txt", lines) if beside else None

    FORMS[name] = write


def form(name, *, beside=False):
    return lambda save: saved(name, save, beside=beside)


def _table(X, y):
    vectors = pa.FixedSizeListArray.from_arrays(pa.array(X.ravel()), X.shape[1])
    return pa.table({"id": np.arange(len(X)), "vector": vectors, "label": y})


saved("a.npy", lambda p, X, y: np.save(p, X), beside=True)
saved("fortran.npy", lambda p, X, y: np.save(p, np.asfortranarray(X)), beside=True)
saved("big-endian.npy", lambda p, X, y: np.save(p, X.astype(">f4")), beside=True)
saved("batches-of-one.npy", lambda p, X, y: np.save(p, X[:, None]), beside=True)
saved("a.npz", lambda p, X, y: np.savez_compressed(p, ids=np.arange(len(X)), X=X, y=y))
saved("unnamed.npz", lambda p, X, y: np.savez(p, X), beside=True)
saved("csr.npz", lambda p, X, y: scipy.sparse.save_npz(p, scipy.sparse.csr_array(X)), beside=True)
saved("list.parquet", lambda p, X, y: listed(X, y, np.asarray).to_parquet(p, row_group_size=7))
saved("fixed.parquet", lambda p, X, y: pq.write_table(_table(X, y), p))
saved("strings.parquet", lambda p, X, y: listed(X, y, lambda r: str(r.tolist())).to_parquet(p))
saved("wide.parquet", lambda p, X, y: wide(X, pd.Categorical(y), "f").to_parquet(p, index=True))
saved("parquet.data", lambda p, X, y: pq.write_table(_table(X, y), p))
saved("a.feather", lambda p, X, y: listed(X, y, np.asarray).to_feather(p))
saved("list.csv", lambda p, X, y: listed(X, y).assign(score=0.5, tokens=7).to_csv(p))
saved("scalars.csv", lambda p, X, y: listed(X, y, list).to_csv(p, index=False))
saved("list.tsv", lambda p, X, y: listed(X, y).to_csv(p, sep="\t", index=False))
saved("headless-list.csv", lambda p, X, y: listed(X, y).to_csv(p, header=False, index=False))
saved(
    "joined.csv", lambda p, X, y: listed(X, y, lambda r: f"{{{','.join(map(str, r))}}}").to_csv(p)
)
saved("wide.csv", lambda p, X, y: wide(X, y).to_csv(p))
saved("bare.csv", lambda p, X, y: pd.DataFrame(X).to_csv(p, index=False), beside=True)
saved("indexed.csv", lambda p, X, y: pd.DataFrame(X).to_csv(p, header=False), beside=True)
saved("headless.csv", lambda p, X, y: wide(X, y).to_csv(p, header=False, index=False))
saved("named.tsv", lambda p, X, y: wide(X, y, "dim_").assign(n=3.5).to_csv(p, sep="\t"))
saved("german.csv", lambda p, X, y: wide(X, y, "V").to_csv(p, sep=";", decimal=","))
saved(
    "excel.csv", lambda p, X, y: wide(X, y).to_csv(p, encoding="utf-8-sig", lineterminator="\r\n")
)
saved("utf16.tsv", lambda p, X, y: wide(X, y).to_csv(p, sep="\t", encoding="utf-16"))
saved("savetxt.txt", lambda p, X, y: np.savetxt(p, X, header="made by a script"), beside=True)
saved("aligned.dat", lambda p, X, y: np.savetxt(p, X, "%18.9g"), beside=True)
saved("array.mtx", lambda p, X, y: scipy.io.mmwrite(p, X), beside=True)
saved("coo.mtx", lambda p, X, y: scipy.io.mmwrite(p, scipy.sparse.coo_array(X)), beside=True)
for packing in ("gz", "bz2", "xz", "zip"):
    saved(f"packed.csv.{packing}", lambda p, X, y: listed(X, y).to_csv(p))


def _pgvector(row):
    return "{" + ",".join(f"{n}:{value!s}" for n, value in enumerate(row, 1)) + f"}}/{len(row)}"


saved("sparsevec.csv", lambda p, X, y: listed(X, y, _pgvector).to_csv(p))
saved("sparsevec.tsv", lambda p, X, y: listed(X, y, _pgvector).to_csv(p, sep="\t", header=False))
saved(
    "pipes.csv",
    lambda p, X, y: listed(X, y, lambda r: "|".join(map(str, [*r]))).to_csv(p, header=False),
)


@form("a.xlsx")
def _workbook(path, X, y):
    with pd.ExcelWriter(path, "openpyxl") as writer:
        listed(X, y).to_excel(writer)
        for cell in writer.book.active["C"]:
            if cell.data_type == "f":  # a label that begins with = is no formula
                cell.data_type = "s"


@form("printed.csv")
def _printed(path, X, y):
    with np.printoptions(floatmode="unique", linewidth=40):
        listed(X, y, str).to_csv(path)


@form("repr.csv")
def _repr(path, X, y):
    with np.printoptions(floatmode="unique", linewidth=40):
        listed(X, y, repr).to_csv(path)


@form("packed.npy.zst", beside=True)
def _zstandard(path, X, y):
    np.save(path.with_suffix(""), X)
    with pa.output_stream(path) as out:
        out.write(path.with_suffix("").read_bytes())


@form("stream.arrow")
def _stream(path, X, y):
    table = _table(X, y)
    with pa.ipc.new_stream(path, table.schema) as out:
        out.write_table(table, 7)


def _oriented(frame, orient):
    """pandas' own to_json rounds to 15 decimals at best."""
    if orient in ("table", "values"):
        plain = json.loads(frame.to_json(orient=orient))
        if orient == "values":
            return frame.to_numpy().tolist()
        return plain | {"data": frame.reset_index().to_dict("records")}
    return frame.to_dict({"columns": "dict"}.get(orient, orient))


for orient in ("records", "columns", "index", "split", "table", "values", "list"):
    for shape in (listed, wide):
        saved(
            f"{shape.__name__}-{orient}.json",
            lambda p, X, y, o=orient, s=shape: p.write_text(json.dumps(_oriented(s(X, y), o))),
        )
saved("matrix.json", lambda p, X, y: p.write_text(json.dumps(X.tolist(), indent=1)), beside=True)


@form("by-id.json", beside=True)
def _by_id(path, X, y):
    path.write_text(json.dumps({f"doc{n}": row for n, row in enumerate(X.tolist())}))


@form("response.json", beside=True)
def _response(path, X, y):
    data = [{"object": "embedding", "index": n, "embedding": r} for n, r in enumerate(X.tolist())]
    path.write_text(json.dumps({"object": "list", "data": data, "usage": {"total_tokens": 8}}))


def _lines(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))


saved("a.jsonl", lambda p, X, y: _lines(p, listed(X, y).to_dict("records")))
saved("rows.out", lambda p, X, y: _lines(p, X.tolist()), beside=True)


@form("batch.out")
def _batch(path, X, y):
    answers = [{"data": [{"embedding": row}]} for row in X.tolist()]
    pairs = zip(answers, y.tolist(), strict=True)
    _lines(path, [{"response": answer, "meta": {"label": label}} for answer, label in pairs])


@form("a.safetensors", beside=True)
def _safetensors(path, X, y):
    tensors = {"embeddings": X, "attention_mask": np.ones((len(X), 3), np.int64)}
    pytest.importorskip("safetensors.numpy").save_file(tensors, path)


@form("a.h5")
def _hdf5(path, X, y):
    with pytest.importorskip("h5py").File(path, "w") as out:
        out.create_dataset("set/features", data=X, compression="gzip")
        out["set/labels"] = y.tolist()


@form("a.fvecs", beside=True)
def _fvecs(path, X, y):
    path.write_bytes(b"".join(struct.pack(f"<i{len(row)}f", len(row), *row) for row in X))


saved(
    "a.fbin", lambda p, X, y: p.write_bytes(struct.pack("<II", *X.shape) + X.tobytes()), beside=True
)


def _words(X):
    return "".join(f"w{n} {' '.join(map(str, row))} \n" for n, row in enumerate(X))


saved("glove.txt", lambda p, X, y: p.write_text(_words(X)), beside=True)
saved("w2v.vec", lambda p, X, y: p.write_text(f"{len(X)} {X.shape[1]}\n{_words(X)}"), beside=True)


def _twelve(X):
    return enumerate(np.array_split(np.arange(len(X)), 12))


@form("npy-shards")
def _npy_shards(folder, X, y):
    folder.mkdir()
    for number, rows in _twelve(X):
        np.save(folder / f"emb_{number}.npy", X[rows])
        np.save(folder / f"labels_{number}.npy", y[rows])


@form("parquet-shards")
def _parquet_shards(folder, X, y):
    folder.mkdir()
    (folder / "_SUCCESS").touch()
    (folder / "README.md").write_text("Vectors.")
    for number, rows in _twelve(X):
        listed(X[rows], y[rows], np.asarray).to_parquet(folder / f"part-{number}.snappy.parquet")


@form("shards.zip")
def _zipped_shards(path, X, y):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("__MACOSX/set/._0.csv", b"\0\5")
        for number, rows in _twelve(X):
            archive.writestr(f"set/{number}.csv", wide(X[rows], y[rows]).to_csv())
