import pytest

import pcabench
from pcabench.measure.store import read_runs
from pcabench.studies.run import plan
from tests.studies.stored import asv


def test_the_newest_commit_of_a_folder_is_read_as_a_run(tmp_path):
    asv(tmp_path, "b", [(1.0, 0.2), (2.0, 0.25)])
    older = asv(tmp_path, "a", [(5.0, 0.3), "skipped"])
    table = pcabench.read_results(tmp_path)
    assert table[["backend", "seconds", "accuracy"]].to_numpy().tolist() == [
        ["numpy", 1.0, 0.8],
        ["sklearn", 2.0, 0.75],
    ]
    assert table[["cold_seconds", "on_device_seconds", "fit_seconds"]].isna().all(axis=None)
    assert pcabench.read_results(older).seconds.tolist() == [5.0]


def test_its_data_is_named_as_run_names_it(tmp_path):
    [run] = read_runs(asv(tmp_path, "a", [(1.0, 0.2), "skipped"]))
    data, problem = plan.synthetic_problem(1000, 32, 3, "float32", 0, 1.0)
    assert run.data.fingerprint == plan.identity(data).fingerprint
    assert run.settings.test_rows == len(problem.test)


def test_the_report_draws_accuracy_against_time(tmp_path):
    asv(tmp_path / "asv", "a", [(1.0, 0.2), (2.0, 0.25)])
    page = pcabench.write_report(tmp_path / "asv", tmp_path / "page.html").read_text()
    assert "numpy, default, k=16: 1 s, accuracy 0.800" in page
    assert "asv measured commit aaaaaaaa" in page
    assert "Stages, at" not in page


def test_another_projects_pipeline_is_refused(tmp_path):
    with pytest.raises(pcabench.InputError, match="not pcabench's"):
        read_runs(asv(tmp_path, "a", [(1.0, 0.2), "skipped"], version="0a1b"))
