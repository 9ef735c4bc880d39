import csv

import numpy as np
import pandas as pd
import pytest

import pcabench
from pcabench.data.limits import MOST_CELL_BYTES, MOST_DIMS
from tests.io.forms import listed, refusal, sample, wide, written

X, Y = sample(labels=("café", "NA", "007"))
CLEAN = wide(X, Y, "e").to_csv(index=False)
HEADER, _, BODY = CLEAN.partition("\n")
HABITS = {
    "bom": "\ufeff" + CLEAN,
    "bare cr": CLEAN.replace("\n", "\r"),
    "blank lines": "\n" + CLEAN.replace("\n", "\n\n  \n"),
    "rows of delimiters": CLEAN.replace("\n", "\n,,,,,\n"),
    "title": "Vectors, as of May\n\n" + CLEAN,
    "padded title": "Export,,,,,\nCreated:,2024-05-01,,,,\n,,,,,\n" + CLEAN,
    "title with commas": "Vectors, May, by me, v2\n" + CLEAN,
    "title as wide as the table": "Vectors, May\n" + listed(X, Y).to_csv(index=False),
    "excel's hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": wide(X, Y, "e").to_csv(index=False, decimal=","),
    "upper case": f"{HEADER.upper()}\n{BODY}",
    "spaces": CLEAN.replace(",", " , ").replace("\n", " \n"),
    "all quoted, with spaces": wide(X, Y).to_csv(quoting=csv.QUOTE_ALL).replace(",", ", "),
    "trailing delimiters": CLEAN.replace("\n", ",\n"),
    "trailing delimiters below the header": f"{HEADER}\n" + BODY.replace("\n", ",\n"),
    "no last line end": CLEAN.rstrip(),
    "pipes": CLEAN.replace(",", "|"),
    "typographic minus": CLEAN.replace(",-", ",\u2212"),
    "r's row names": wide(X, Y, "V").to_csv(index_label=False, sep=" "),
    "comment as header": "# " + CLEAN,
    "files joined": wide(X[:9], Y[:9]).to_csv() + wide(X[9:], Y[9:]).to_csv(),
    "index saved twice": wide(X, Y).reset_index(names="Unnamed: 0").to_csv(),
    "columns sorted": wide(X, Y).iloc[:, ::-1].to_csv(),
    "lists with decimal commas": listed(X, Y, lambda r: f"[{'; '.join(map(str, r))}]")
    .to_csv(sep=";")
    .replace(".", ","),
    "lists without brackets": listed(X, Y, lambda r: " ".join(map(str, r))).to_csv(),
    "nested lists": listed(X[:, None], Y).to_csv(),
    "tensors": listed(X, Y, lambda r: f"tensor({r.tolist()}, device='cuda:0')").to_csv(),
}


@pytest.mark.parametrize("habit", HABITS)
def test_a_file_as_people_save_it_equals_the_clean_one(habit, tmp_path):
    data = pcabench.load(written(tmp_path / "a.csv", HABITS[habit]))
    np.testing.assert_array_equal(data.X, X, strict=True)
    assert data.y.tolist() == Y.tolist()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252", "latin-1"])
def test_encodings(encoding, tmp_path):
    assert pcabench.load(written(tmp_path / "a.csv", CLEAN, encoding)).y.tolist() == Y.tolist()


@pytest.mark.parametrize("cell", [np.ndarray.tolist, str])
def test_a_single_column_of_lists_needs_no_quotes(cell, tmp_path):
    text = "embedding\n" + "".join(f"{cell(row)}\n" for row in X.round(3))
    np.testing.assert_array_equal(pcabench.load(written(tmp_path / "a.csv", text)).X, X.round(3))


def test_the_title_is_mentioned(tmp_path):
    notes = pcabench.load(written(tmp_path / "a.csv", HABITS["title"])).notes
    assert "ignored 1 line above the table" in notes[0]


def edited(text, line, change):
    lines = text.split("\n")
    lines[line - 1] = change(lines[line - 1])
    return "\n".join(lines)


LISTS = listed(X, Y).to_csv(index=False)
FAULTS = {
    "line 5 has 7 cells where 6": edited(CLEAN, 5, lambda line: "1.5," + line),
    "line 2 has 5 cells where 6": edited(CLEAN, 2, lambda line: line.partition(",")[2]),
    "line 1 has 4 cells where 5": "1.5,2.5,3.5,4.5\n" + "0.5,1.5,2.5,3.5,4.5\n" * 9,
    'row 6 (counted from 0), column "e0": "x': edited(CLEAN, 8, lambda line: "x" + line),
    'row 2 (counted from 0), column "embedding": it has 6 values where others have 5': edited(
        LISTS, 4, lambda line: line.replace("[", "[1.5, ")
    ),
    'row 2 (counted from 0), column "embedding": "oops" is not': edited(
        LISTS, 4, lambda line: line.replace("]", ", oops]")
    ),
    "line 25 has a quotation mark that is not closed": LISTS[:-30],
    "the list in line 2 needs quotes": LISTS.replace('"', ""),
    "line 3 has a quotation mark": 'label,text\na,one\nb,"two\na,three\nb,four\n',
    "has a header but no rows": HEADER,
    "is empty": "\n \n",
    "decimal comma or a thousands separator": "a1;a2\n" + "1,234;12\n7;2,500\n" * 3,
    '"1,234" is not a number': "a1;a2\n" + "1,234;0.5\n7.5;2.5\n" * 3,
    "--header or --no-header": "0,1,2\n5,3,9\n4,4,1\n",
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_fault_is_named_with_its_file_and_place(cause, tmp_path):
    message = refusal(written(tmp_path / "bad.csv", FAULTS[cause]))
    assert cause in message
    assert "bad.csv" in message


def test_the_header_option_settles_a_first_row_that_counts(tmp_path):
    path = written(tmp_path / "a.csv", FAULTS["--header or --no-header"])
    assert pcabench.load(path, header=True).X.tolist() == [[5, 3, 9], [4, 4, 1]]
    assert pcabench.load(path, header=False).X.tolist() == [[0, 1, 2], [5, 3, 9], [4, 4, 1]]


def test_arrays_printed_with_an_ellipsis_are_refused(tmp_path):
    listed(*sample(dims=1536), str).to_csv(tmp_path / "a.csv")
    assert 'printed with "..." in place of most values' in refusal(tmp_path / "a.csv")


def test_long_cells_are_read_and_those_past_the_limit_refused(tmp_path):
    X, y = sample(6, 12_000)
    listed(X, y).to_csv(tmp_path / "a.csv")
    before = csv.field_size_limit()
    np.testing.assert_array_equal(pcabench.load(tmp_path / "a.csv").X, X)
    assert csv.field_size_limit() == before
    for rows in (1, 80):
        text = "text,label\n" + "fine,a\nalso fine,b\n" * rows + "x" * MOST_CELL_BYTES + "x,a\n"
        assert "limit of 8,000,000 bytes" in refusal(written(tmp_path / "b.csv", text))


def test_too_many_columns_are_refused(tmp_path):
    row = ",".join(["0.5"] * 2 * MOST_DIMS) + "\n"
    assert "the limit is 100,000" in refusal(written(tmp_path / "a.csv", row * 2))


TEXTS = ['"Quoted," he said', "a 5\" disk; it's small", '"never closed', "plain", "one", "more"]


@pytest.mark.parametrize("header", ["text\tlabel\n", "Headline\tDesk\n", ""])
def test_tsv_without_quoting_keeps_its_quotation_marks(header, tmp_path):
    body = "".join(f"{text}\t{label}\n" for text, label in zip(TEXTS, "ababab", strict=True))
    data = pcabench.load(written(tmp_path / "a.tsv", header + body))
    assert (data.texts.tolist(), data.y.tolist()) == (TEXTS, list("ababab"))
    assert data.X.shape == (6, 0)


@pytest.mark.parametrize("name", ["a.tsv", "a.txt"])
def test_a_tsv_whose_lines_all_fit_has_a_row_a_line(name, tmp_path):
    texts = ['"It began', "plain", "other", 'it ended"'] * 30
    body = "".join(f"{text}\t{n % 3}\n" for n, text in enumerate(texts))
    data = pcabench.load(written(tmp_path / name, "text\tlabel\n" + body))
    assert (data.texts.tolist(), data.y.tolist()) == (texts, [0, 1, 2] * 40)


def test_a_tsv_of_one_column_is_not_split_at_its_commas(tmp_path):
    texts = [f"first, second {n}" for n in range(9)]
    path = written(tmp_path / "a.tsv", "\n".join(["text", *texts]))
    assert pcabench.load(path).texts.tolist() == texts


@pytest.mark.parametrize("sep", ",;\t")
def test_texts_may_hold_delimiters_line_breaks_and_lists(sep, tmp_path):
    texts = [*TEXTS, "two\nlines,\tand; more", "[1, 2] is a list"]
    frame = pd.DataFrame({"likes": 2.5, "views": range(8), "text": texts, "label": [0, 1] * 4})
    frame.to_csv(tmp_path / "a.csv", sep=sep)
    data = pcabench.load(tmp_path / "a.csv")
    assert (data.texts.tolist(), data.y.tolist(), data.X.shape) == (texts, [0, 1] * 4, (8, 0))


def test_banking77_as_released(real_data):
    data = pcabench.load(real_data / "banking77/*.csv")
    embedded = pcabench.load(real_data / "banking77/minilm.parquet")
    assert embedded.X.shape == (13_083, 384)
    for field in ("y", "split", "texts"):
        assert getattr(data, field).tolist() == getattr(embedded, field).tolist()
    assert (len(data.classes), (data.split == "test").sum()) == (77, 3_080)
