from dataclasses import replace

import numpy as np
import pytest

import pcabench
from pcabench.data.dataset import Dataset
from pcabench.errors import InputError
from pcabench.measure.records import Cell
from pcabench.measure.store import RESULT_NAME, read_run, save_run
from pcabench.selection.prepared import Prepared
from pcabench.studies.run import plan
from pcabench.studies.run.folder import PAGE_NAME, claimed, folder_under
from pcabench.studies.run.forecast import Forecast
from tests.measure import made_up


@pytest.mark.parametrize("seed", range(4))
def test_every_size_is_stratified_and_apart_from_the_test_rows(seed):
    rng = np.random.default_rng(seed)
    y = np.sort(rng.choice(5, 1000, p=[0.6, 0.2, 0.1, 0.08, 0.02]))
    problem, _ = plan.data_problem(Prepared(Dataset(rng.standard_normal((1000, 4)), y), seed), 1.0)
    assert sorted([*problem.order, *problem.test]) == list(range(1000))
    shares = np.bincount(y[problem.order]) / len(problem.order)
    for rows in (50, 200, 777):
        counts = np.bincount(y[problem.order[:rows]], minlength=5)
        assert counts.min() >= 1
        assert np.abs(counts - rows * shares).max() < 2.5


@pytest.mark.parametrize("hidden", [False, True])
def test_validation_rows_are_never_trained_on(hidden):
    split = np.repeat(["train", "validation", "test"], 100)
    y = np.where(hidden & (split == "test"), -1, np.arange(300) % 2)
    data = Dataset(np.random.default_rng(0).standard_normal((300, 4)), y, split=split)
    problem, _ = plan.data_problem(Prepared(data, 0), None)
    assert set(split[problem.order]) == {"train"}
    assert set(split[problem.test]) == {"validation" if hidden else "test"}
    with pytest.raises(InputError, match="there are 100 to train on"):
        plan.sizes((200,), problem)


def test_copies_of_a_row_stay_on_one_side():
    rng = np.random.default_rng(0)
    data = Dataset(
        np.tile(rng.standard_normal((150, 9)), (3, 1)), np.tile(rng.integers(2, size=150), 3)
    )
    problem, notes = plan.data_problem(Prepared(data, 0), 1.0)
    assert not set(problem.order % 150) & set(problem.test % 150)
    assert "another in this way: 300." in notes[0]


@pytest.mark.parametrize("rows", [800, 26_000])
def test_C_is_chosen_without_the_test_rows(rows):
    data = pcabench.synthetic(rows, 6)
    data = replace(data, split=np.where(np.arange(rows) % 8, "train", "test"))
    X, y = data.X.copy(), data.y.copy()
    X[::8], y[::8] = 1000 * X[::8], 2 - y[::8]
    both = data, replace(data, X=X, y=y)
    problems = [plan.data_problem(Prepared(each, 0), None)[0] for each in both]
    assert problems[0].C == problems[1].C
    assert np.array_equal(problems[0].order, problems[1].order)


@pytest.mark.parametrize(
    ("rows", "dims", "expected"),
    [(20_000, 768, (16, 64, 256)), (1437, 64, (8, 16, 32)), (12, 300, (1, 2, 5)), (50, 1, (1,))],
)
def test_default_component_counts_fit_the_data(rows, dims, expected):
    assert plan.component_counts(None, rows, dims) == expected


@pytest.mark.parametrize(("rows", "expected"), [(10_000, (1000, 3000, 10_000)), (200, (200,))])
def test_default_sizes_end_with_all_rows(rows, expected):
    problem, _ = plan.data_problem(Prepared(Dataset(np.zeros((rows, 2))), 0), None)
    assert plan.sizes(None, problem) == expected


def test_time_left_follows_each_backends_own_rate():
    groups = [[Cell(name, "shipped", 1000, "pca", 8)] for name in "aabb"]
    forecast = Forecast(iter([0, 10, 20, 21, 22]).__next__)
    left = [forecast.after(group, groups[n:]) for n, group in enumerate(groups, 1)]
    assert left == pytest.approx([30, 20, 1, 0])


def test_the_default_folder_is_an_unfinished_one_like_it_or_else_new(tmp_path):
    run = made_up.run(name="../../a b;$(x).npy")
    first = folder_under(tmp_path, run)
    assert (first.parent, first.name[:-7]) == (tmp_path, "a-b-x")
    save_run(replace(run, complete=False), first / RESULT_NAME)
    assert folder_under(tmp_path, run) == first
    assert folder_under(tmp_path, made_up.run(name=run.data.name, seed=1)) != first
    save_run(run, first / RESULT_NAME)
    assert folder_under(tmp_path, run).name == f"{first.name}-2"


def test_two_runs_cannot_share_a_folder(tmp_path):
    run = made_up.run()
    with claimed(tmp_path, run, False), pytest.raises(InputError, match="Another run"):
        claimed(tmp_path, run, False).__enter__()


@pytest.mark.parametrize("name", [RESULT_NAME, PAGE_NAME])
def test_a_users_file_is_replaced_only_on_request(tmp_path, name):
    (tmp_path / name).write_text("{}")
    with pytest.raises(InputError, match=name):
        claimed(tmp_path, made_up.run(), False).__enter__()
    assert (tmp_path / name).read_text() == "{}"
    with claimed(tmp_path, made_up.run(), True) as (begun, save):
        assert (tmp_path / name).read_text() == "{}"
        save(begun)
    assert read_run(tmp_path / RESULT_NAME) == made_up.run()
