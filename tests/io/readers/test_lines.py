"""A text on each line, and sparse rows in Parquet."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import pcabench
from tests.io.forms import refusal, written


@pytest.mark.parametrize(
    "lines",
    [
        ["Hello, world", "Goodbye, world"],
        ['"Sales rose," he said; not all agree', "Up by 1,200 units", "fell"],
        ["apple", "pear", "apple", "pear"],
        ["利润上升了", "销售额下降"],
        ["Profit rose to EUR 1,200 mn ."],
    ],
)
@pytest.mark.parametrize("top", ["", "Sentence\r\n"])
def test_each_line_is_one_text(lines, top, tmp_path):
    data = pcabench.load(written(tmp_path / "a.txt", top + "\r\n".join(lines) + "\r\n\r\n"))
    assert (data.texts.tolist(), data.y) == (lines, None)


@pytest.mark.parametrize(
    ("top", "mark"), [("", "\t"), ("", ","), ("", ";"), ("text, label\n", ", "), ("", "|")]
)
def test_a_table_of_texts_is_still_one(top, mark, tmp_path):
    rows = "".join(f"sales of item {n} moved{mark}{('up', 'down')[n % 2]}\n" for n in range(8))
    data = pcabench.load(written(tmp_path / "a.txt", top + rows))
    assert (data.texts[1], data.y[1]) == ("sales of item 1 moved", "down")


@pytest.mark.parametrize("line", ["__label__{1} {0}", "__label__{1}\t{0}", "{0} __label__{1}"])
def test_fasttext_labels_leave_the_text(line, tmp_path):
    texts, labels = [f'how to bake, "fast" {n}' for n in range(6)], ["baking", "food-safety"] * 3
    lines = "".join(map(f"{line}\n".format, texts, labels))
    data = pcabench.load(written(tmp_path / "cooking.train", lines))
    assert (data.texts.tolist(), data.y.tolist()) == (texts, labels)
    assert pcabench.load(np.eye(6), tmp_path / "cooking.train").y.tolist() == labels
    for last, count in (("__label__a __label__b two", 2), ("none at all", 0)):
        assert f"line 7 has {count} labels" in refusal(written(tmp_path / "a.txt", lines + last))


@pytest.mark.parametrize("token", ["\x85", "\xa0", "\u2028", "\u3000", "\x0c", "\x1c"])
@pytest.mark.parametrize("name", ["vocab.txt", "vocab.tsv"])
def test_a_token_that_python_calls_a_space_keeps_its_line(token, name, tmp_path):
    words = ["the", token, "of", "and"]
    path = written(tmp_path / name, "\n".join(words) + "\n")
    assert pcabench.load(np.eye(4), texts=path).texts.tolist() == words
    assert pcabench.load(path, header=False).texts.tolist() == words
    glove = written(tmp_path / "glove.txt", "".join(f"{word} 0.5 1.5\n" for word in words))
    assert pcabench.load(glove).texts.tolist() == words


def test_sparse_rows_as_spark_writes_them(tmp_path):
    def save(*second):
        rows = [(0, 4, [0, 3], [1.0, 2.0]), (0, *second)]
        cells = [dict(zip(["type", "size", "indices", "values"], r, strict=True)) for r in rows]
        pq.write_table(pa.table({"features": cells}), tmp_path / "a.parquet")
        return tmp_path / "a.parquet"

    assert pcabench.load(save(4, [], [])).X.toarray().tolist() == [[1, 0, 0, 2], [0, 0, 0, 0]]
    assert "differ in size" in refusal(save(5, [1], [1.0]))
    assert "lack a value" in refusal(save(4, [1, 2], [1.0]))
    assert "damaged" in refusal(save(4, [4], [1.0]))
