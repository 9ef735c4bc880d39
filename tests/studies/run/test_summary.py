from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import ttest_ind, ttest_rel

from pcabench.studies.run.summary import comparisons, differences, ratio_interval
from tests.measure.made_up import cell, failed, grid, run


def only(*runs):
    (group,) = comparisons(list(runs))
    return group


@pytest.mark.parametrize("seed", range(10))
def test_the_front_is_the_cells_that_nothing_beats_on_both_counts(seed):
    draws = np.random.default_rng(seed).uniform(0.1, 0.9, (20, 2))
    cells = [
        cell("numpy", seconds, accuracy, k=k) for k, (seconds, accuracy) in enumerate(draws, 1)
    ]
    unbeaten = [
        c
        for c in cells
        if not any(o.seconds < c.seconds and o.accuracy.value >= c.accuracy.value for o in cells)
    ]
    assert [p.cell for p in only(run(*cells)).pareto_front(1000)] == sorted(
        unbeaten, key=lambda c: c.seconds
    )


def test_a_lucky_test_row_does_not_put_a_slower_backend_on_the_front():
    group = only(run(cell("numpy", 1.0, 0.800), cell("sklearn", 9.0, 0.802)))
    assert [point.series for point in group.pareto_front(1000)] == ["numpy"]


def test_a_cell_that_missed_the_target_wins_nothing():
    quick = cell("sklearn", 0.1, 0.9, status="missed_target")
    quick = replace(quick, classifier=replace(quick.classifier, error=0.5))
    tuned = cell("sklearn", 3.0, settings="tuned")
    group = only(run(cell("numpy", 1.0), quick, tuned, failed("faiss", "timeout")))
    assert group.recommended(1000).series == "numpy"
    rivals = {
        part: group.engine_speed_ups(part)[0].against.cell for part in ("pipeline", "fit", "train")
    }
    assert rivals == {"pipeline": tuned, "train": tuned, "fit": quick}  # its decomposition was good


def test_the_recommended_is_the_fastest_within_a_point_of_the_best():
    best = only(grid({"numpy": 1.0, "sklearn": 3.0})).recommended(10_000).cell
    assert best.key == ("numpy", "tuned", 10_000, "pca", 64)


def test_the_main_size_is_one_that_the_most_backends_finished():
    cells = [cell("numpy", 1.0), cell("numpy", 9.0, rows=9000), cell("sklearn", 2.0)]
    assert only(run(*cells, failed("sklearn", "timeout", rows=9000))).main_size == 1000


def test_without_drift_the_interval_is_welchs():
    slow, fast = (2.0, 2.4, 1.9, 2.2), (1.0, 1.1, 0.7)
    ratio, low, high = ratio_interval(slow, fast)
    welch = ttest_ind(np.log(slow), np.log(fast), equal_var=False).confidence_interval()
    assert ratio == pytest.approx(2.1)
    assert np.log(high / low) == pytest.approx(welch.high - welch.low)
    assert ratio_interval((2.0, 2.0), fast) == (2.0, None, None)


@pytest.mark.parametrize("drifting", ["by cell", "by backend"])
def test_intervals_cover_the_true_ratio_on_a_drifting_machine(drifting):
    rng, covered, naive = np.random.default_rng(0), [], []
    for _ in range(30):
        cells = []
        for name, seconds in (("numpy", 1.0), ("sklearn", 2.0)):
            states = rng.lognormal(0, 0.2, 10 if drifting == "by cell" else 1)
            for k, state in enumerate(np.resize(states, 10), 1):
                passes = tuple(seconds * state * rng.lognormal(0, 0.02, 5))
                cells.append(cell(name, passes, k=k, pace=0.01 * state))
        for pair in only(run(*cells)).engine_speed_ups("pipeline"):
            _, low, high = ratio_interval(pair.against.cell.totals, pair.point.cell.totals)
            covered.append(pair.low <= 2 <= pair.high)
            naive.append(low <= 2 <= high)
    assert np.mean(covered) > 0.9
    assert np.mean(naive) < 0.3


def test_cells_that_took_turns_get_the_paired_interval_and_no_others_do():
    slow, fast = (2.0, 4.4, 2.9, 2.2), (1.0, 2.1, 1.5, 1.1)
    ours, theirs = cell("numpy", fast, group=0), cell("sklearn", slow, group=0)

    def width(*runs):
        [pair] = only(*runs).engine_speed_ups("pipeline")
        return np.log(pair.high / pair.low)

    paired = ttest_rel(np.log(slow), np.log(fast)).confidence_interval()
    assert width(run(ours, theirs)) == pytest.approx(paired.high - paired.low)
    welch = ttest_ind(np.log(slow), np.log(fast), equal_var=False).confidence_interval()
    for apart in ([run(ours, replace(theirs, group=1))], [run(ours), run(theirs)]):
        assert width(*apart) == pytest.approx(welch.high - welch.low)


def test_paired_intervals_cover_the_true_ratio_however_the_machine_drifts():
    rng, covered = np.random.default_rng(0), []
    for _ in range(400):
        fast, slow = rng.lognormal(0, 0.03, (2, 5)) * rng.lognormal(0, 0.3, 5) * [[1], [2]]
        _, low, high = ratio_interval(tuple(slow), tuple(fast), paired=True)
        covered.append(low <= 2 <= high)
    assert np.mean(covered) > 0.92


def test_gpus_are_compared_with_their_twins_across_machines():
    laptop = grid({"numpy": 4.0, "sklearn": 30.0}, cpu="Made-up laptop")
    rented = grid({"cupy": 1.0, "cuml": 3.0}, cpu="Made-up server")
    group = only(laptop, rented)
    found = {(p.point.series, p.against.series, round(p.ratio, 6)) for p in group.gpu_speed_ups()}
    assert found == {
        ("cupy on Made-up GPU", "numpy on Made-up laptop, 2 threads", 4),
        ("cuml on Made-up GPU", "sklearn on Made-up laptop, 2 threads", 10),
    }
    assert all(p.point.hardware == p.against.hardware for p in group.engine_speed_ups("pipeline"))


def test_series_are_kept_apart_by_device_and_by_repeated_measurement():
    def series(*runs):
        return {point.series for point in only(*runs).points}

    one, larger = run(cell("cupy", 1.0)), run(cell("cupy", 2.0, rows=5000))
    assert series(one, larger) == {"cupy"}
    assert series(one, run(cell("cupy", 2.0))) == {"cupy (run 1)", "cupy (run 2)"}
    assert series(one, run(cell("cupy", 2.0), gpu="Other")) == {
        "cupy on Made-up GPU",
        "cupy on Other",
    }


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"fingerprint": "beef"}, "data"),
        ({"seed": 1}, "seed"),
        ({"C": 2.0}, "C"),
        ({"reducer": "svd"}, "reducer"),
        ({"test_rows": 9}, "test rows"),
    ],
)
def test_other_problems_never_share_a_curve(change, cause):
    runs = [run(cell("numpy", 1.0)), run(cell("sklearn", 1.0), **change)]
    assert differences(*runs) == [cause]
    assert [group.runs for group in comparisons(runs)] == [runs[:1], runs[1:]]
