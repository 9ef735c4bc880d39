import csv
from pathlib import Path

import pytest

import pcabench
from pcabench.measure.store import save_run
from pcabench.measure.table import results_table, write_csv
from tests.measure import made_up


def test_a_row_holds_the_cells_medians(tmp_path):
    save_run(made_up.run(made_up.cell("cupy", (1.0, 2.0, 9.0), 0.75)), tmp_path / "a.json")
    (row,) = pcabench.read_results(tmp_path).to_dict("records")
    assert (row["backend"], row["settings"], row["hardware"]) == ("cupy", "shipped", "Made-up GPU")
    assert row["classifier_solver"] == "made-up solver, 2 threads"
    expected = {
        "seconds": 2.0,
        "fit_seconds": 0.8,
        "on_device_seconds": 1.7,
        "cold_seconds": 3.0,
        "accuracy": 0.75,
        "accuracy_low": 0.74,
    }
    assert {name: row[name] for name in expected} == pytest.approx(expected)


def test_what_was_not_measured_is_missing_and_never_zero():
    table = results_table([made_up.run(made_up.failed("numpy", "crashed"))])
    measured = table.filter(regex="seconds|accuracy|f1|peak|variance|gap")
    assert measured.shape[1] > 15
    assert measured.isna().all(axis=None)
    assert set(measured.dtypes) == {measured["seconds"].dtype}


def test_the_manual_names_every_column():
    manual = (Path(__file__).parents[2] / "docs" / "results.md").read_text()
    assert [name for name in results_table([made_up.run()]) if f"`{name}`" not in manual] == []


@pytest.mark.parametrize("text", ["=1+1", "+1+1", "-1+A1", "@SUM(A1)", "\t=1", "\r=1"])
def test_a_spreadsheet_finds_no_formula_in_the_csv(tmp_path, text):
    run = made_up.run(made_up.failed("numpy", "crashed", 'a,"b"\n=c'), name=text)
    write_csv(results_table([run]), tmp_path / "a.csv")
    with (tmp_path / "a.csv").open(newline="") as file:
        (row,) = csv.DictReader(file)
    assert (row["data"], row["detail"], row["seconds"]) == (f"'{text}", 'a,"b"\n=c', "")
