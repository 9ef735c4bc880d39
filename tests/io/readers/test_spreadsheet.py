import pytest

import pcabench
from tests.io.forms import refusal, sample

openpyxl = pytest.importorskip("openpyxl")
X, Y = sample()


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


@pytest.mark.parametrize("labels", [Y.tolist(), [0, 1, 12] * 8, ["a, b", 'say "c"\nnow'] * 12])
@pytest.mark.parametrize("top", [[], [["animal"]], [["My labels"], [], ["Label"]]])
def test_labels_with_a_header_a_title_or_neither(labels, top, tmp_path):
    path = workbook(tmp_path / "y.xlsx", one=top + [[label] for label in labels])
    assert pcabench.load(X, path).y.tolist() == labels


def test_the_sheet_with_the_table_is_found_and_two_are_refused(tmp_path):
    rows = [["id", "label"], *enumerate(Y.tolist())]
    path = workbook(tmp_path / "y.xlsx", Notes=[["Made in May"]], Data=rows)
    assert pcabench.load(X, path).y.tolist() == Y.tolist()
    assert 'the sheets "Old", "New"' in refusal(X, workbook(path, Old=rows, New=rows))
    assert "sheets are empty" in refusal(X, workbook(path))
