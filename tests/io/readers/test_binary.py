import io
import json
import pickle
import struct
import sys
import tracemalloc
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse

import pcabench
from tests.io.forms import FORMS, listed, refusal, sample

X, Y = sample()


@pytest.mark.parametrize("dtype", ["float16", "float32", "int8"])
def test_npy_opens_without_a_copy_and_cannot_be_written_to(dtype, tmp_path):
    big = (20 * sample(60_000, 256)[0]).astype(dtype)
    np.save(tmp_path / "a.npy", big)
    pcabench.load(X)
    tracemalloc.start()
    data = pcabench.load(tmp_path / "a.npy")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < big.size * 0.9
    assert not data.X.flags.writeable
    np.testing.assert_array_equal(data.X, big, strict=True)


def npy_header(shape):
    out = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        out, {"descr": "<f4", "fortran_order": False, "shape": shape}
    )
    return out.getvalue()


def zipped(content):
    with zipfile.ZipFile(out := io.BytesIO(), "w") as archive:
        archive.writestr("X.npy", content)
    return out.getvalue()


def safetensors(dtype, shape, data):
    pytest.importorskip("safetensors")
    header = json.dumps({"x": {"dtype": dtype, "shape": shape, "data_offsets": [0, len(data)]}})
    return struct.pack("<Q", len(header)) + header.encode() + data


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.npy", npy_header((10**12, 768)) + bytes(64), "only 64 follow"),
        ("a.npz", zipped(npy_header((10**12, 768)) + bytes(64)), "only 64 follow"),
        ("a.npy", (npy_header((2, 2)) + bytes(16)) * 2, "several arrays were saved"),
        ("a.npy", npy_header((4,)) + bytes(16), "shape is (4,)"),
        ("a.npy", npy_header((2, 3, 4)) + bytes(96), "Pool or flatten"),
        ("a.npy", npy_header((0, 4)), "has no rows"),
        ("a.npy", npy_header((4, 0)), "without values"),
        ("a.npy", npy_header((1, 100_001)) + bytes(400_004), "the limit is 100,000"),
        ("a.npy", b"0.1,0.2\n0.3,0.4\n", "not what its name says"),
        ("a.fbin", struct.pack("<II", 2**31, 768) + bytes(64), "but 64 follow"),
        ("a.fvecs", struct.pack("<i", 2**30) + bytes(64), "the limit is 100,000"),
        ("a.fvecs", struct.pack("<i2fi2fif", 2, 1, 2, 2, 3, 4, 2, 5), "cut off in row 2"),
        (
            "a.fvecs",
            struct.pack("<i2fi3f", 2, 1, 2, 3, 3, 4, 5),
            "row 1 (counted from 0) announces 3",
        ),
        ("a.docx", zipped(b"\0"), "neither text nor"),
        ("a.xlsx", zipped(b"\0"), "not what its name says"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_not_what_it_claims_is_refused(name, content, cause, tmp_path):
    (tmp_path / name).write_bytes(content)
    assert cause in refusal(tmp_path / name)
    assert name in refusal(tmp_path / name)


class Alarm:
    def __reduce__(self):
        return pytest.fail, ("unpickled",)


@pytest.mark.parametrize("name", ["a.pkl", "a.pt", "a.joblib", "a.data", "a.csv", "a.npy", "a.npz"])
def test_nothing_is_unpickled(name, tmp_path):
    path, alarms = tmp_path / name, np.array([Alarm()] * len(X))
    if name == "a.npy":
        np.save(path, alarms)
    elif name == "a.npz":
        np.savez(path, X=X, labels=alarms)
    else:
        path.write_bytes(pickle.dumps(Alarm()))
    assert "can run code" in refusal(path)
    assert "can run code" in refusal(X, path)


@pytest.mark.parametrize("name", ["a.pkl", "a.npy", "a.pt"])
def test_the_conversion_in_the_refusal_works(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"np": np, "pd": pd}
    if name == "a.pt":
        torch = names["torch"] = pytest.importorskip("torch")
        torch.save(torch.tensor(X, requires_grad=True), name)
    elif name == "a.npy":
        np.save(name, listed(X, Y).embedding.to_numpy())
    else:
        listed(X, Y).to_pickle(name)
    exec(refusal(name).partition("convert it: ")[2], names)
    np.testing.assert_array_equal(pcabench.load("plain.*").X, X)


def test_objects_that_are_not_needed_do_not_stand_in_the_way(tmp_path):
    np.savez(tmp_path / "a.npz", X=X, y=Y, texts=Y.astype(object), model="minilm")
    assert 'ignored "texts", "model"' in pcabench.load(tmp_path / "a.npz").notes[0]


def test_a_sparse_file_with_wild_indices_is_refused(tmp_path):
    matrix = scipy.sparse.csr_array(X)
    matrix.indices[3] = 10**8
    scipy.sparse.save_npz(tmp_path / "a.npz", matrix)
    assert "a.npz cannot be read" in refusal(tmp_path / "a.npz")


@pytest.fixture
def members(tmp_path):
    texts = [f"word{n % 7} and text{n}" for n in range(len(Y))]
    pcabench.embed(texts, "bow", tmp_path / "whole.npz", labels=Y)
    with np.load(tmp_path / "whole.npz") as archive:
        return dict(archive)


def test_an_npz_whose_arrays_have_another_type_or_order_is_refused(members, tmp_path):
    changes = [("indptr", -members["indptr"]), ("split", members["split"][:0])]
    changes += [("text.utf8", members["text.utf8"].astype(int))]
    for name in ("text.ends", "shape", "indices", "indptr"):
        changes += [(name, members[name].astype(dtype)) for dtype in (float, bool, str, "M8[s]")]
    changes += [(name, np.zeros(len(Y), "i4,f4")) for name in ("label", "split")]
    for name, array in changes:
        np.savez(tmp_path / "a.npz", **members | {name: array})
        assert "a.npz" in refusal(tmp_path / "a.npz")


def test_sparse_float16_becomes_float32(members, tmp_path):
    np.savez(tmp_path / "a.npz", **members | {"data": members["data"].astype(np.float16)})
    found, whole = (pcabench.load(tmp_path / name).X.toarray() for name in ("a.npz", "whole.npz"))
    np.testing.assert_array_equal(found, whole, strict=True)


def test_bfloat16_and_int8_tensors(tmp_path):
    path = tmp_path / "a.safetensors"
    path.write_bytes(
        safetensors("BF16", [2, 2], struct.pack("<4H", 0x3F80, 0xC020, 0x3E20, 0x4974))
    )
    assert pcabench.load(path).X.tolist() == [[1, -2.5], [0.15625, 999_424]]
    path.write_bytes(safetensors("I8", [2, 2], struct.pack("4b", -128, 127, 0, 5)))
    assert pcabench.load(path).X.tolist() == [[-128, 127], [0, 5]]
    path.write_bytes(safetensors("F32", [10**9, 768], bytes(16)))
    assert "a.safetensors cannot be read" in refusal(path)


def test_one_of_several_hdf5_arrays_must_be_chosen(tmp_path):
    with pytest.importorskip("h5py").File(path := tmp_path / "a.hdf5", "w") as out:
        out.update(train=X, test=X[:3], distances=X[:3, :2], neighbors=np.ones((3, 2), int))
        out.create_dataset("unwritten", (10**9, 768), "f4", chunks=(1000, 768))
    assert '"distances", "test", "train". Choose one with --vectors' in refusal(path)
    np.testing.assert_array_equal(pcabench.load(path, vectors="train").X, X)
    assert "does not hold them" in refusal(path, vectors="unwritten")


@pytest.mark.parametrize(("form", "module"), [("a.h5", "h5py"), ("a.safetensors", "safetensors")])
def test_an_absent_library_gives_the_install_command(form, module, tmp_path, monkeypatch):
    path, _ = FORMS[form](tmp_path, X, Y)
    monkeypatch.setitem(sys.modules, module, None)
    assert f"needs {module}. Install it with: pip install" in refusal(path)
    assert "[formats]" in refusal(path)


@pytest.mark.parametrize("dtype", [pa.list_(pa.float32()), pa.large_list(pa.float64())])
def test_null_and_ragged_parquet_rows(dtype, tmp_path):
    def saved(cells):
        table = pa.table({"vector": pa.array(cells, dtype), "label": Y})
        pq.write_table(table, tmp_path / "a.parquet", row_group_size=5)
        return tmp_path / "a.parquet"

    cells = X.tolist()
    cells[0], cells[7], cells[12][1] = None, [], None
    assert "3 of its 24 rows, counted from 0: 0, 7, 12." in refusal(saved(cells))
    kept = pcabench.load(saved(cells), drop_nonfinite=True)
    np.testing.assert_array_equal(kept.X, np.delete(X, [0, 7, 12], 0))
    assert kept.y.tolist() == np.delete(Y, [0, 7, 12]).tolist()
    cells[16].pop()
    cells[17].append(0.5)  # the total still fits
    assert "a.parquet, row 16 (counted from 0)" in refusal(saved(cells), drop_nonfinite=True)


@pytest.mark.parametrize("dtype", ["float16", "float64", "int8"])
def test_arrow_columns_keep_their_type(dtype):
    values = (20 * X).astype(dtype)
    table = pa.table({"v": pa.FixedShapeTensorArray.from_numpy_ndarray(values)})
    np.testing.assert_array_equal(pcabench.load(table[3:]).X, values[3:], strict=True)


def test_arrays_saved_without_names_are_vectors_and_labels(tmp_path):
    np.savez(tmp_path / "a.npz", np.eye(12) / 3, np.arange(12) % 2)
    assert pcabench.load(tmp_path / "a.npz").y.tolist() == [0, 1] * 6


@pytest.mark.parametrize("header", [b"{'descr': '<f4", b"{'shape': (3,", b"  1\n 2\n", b"{[]: 1}"])
def test_an_npy_header_that_is_not_python_is_refused(header, tmp_path):
    (path := tmp_path / "a.npy").write_bytes(
        b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header
    )
    assert "damaged" in refusal(path)


def test_a_damaged_zstandard_zip_is_refused(tmp_path):
    pytest.importorskip("compression.zstd")
    np.save(array := io.BytesIO(), X)
    with zipfile.ZipFile(path := tmp_path / "a.npz", "w", zipfile.ZIP_ZSTANDARD) as archive:
        archive.writestr("X.npy", array.getvalue())
    np.testing.assert_array_equal(pcabench.load(path).X, X)
    path.write_bytes(path.read_bytes().replace(b"\x28\xb5\x2f\xfd", b"none"))  # a frame's start
    assert "damaged" in refusal(path)
