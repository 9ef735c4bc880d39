"""Rulings on stored results with made-up figures."""

import json
from dataclasses import replace

import numpy as np
import pytest

from pcabench import InputError, compare
from pcabench.measure.records import Solve
from pcabench.measure.store import save_run
from pcabench.studies.compare.readings import MET, Reading, Side
from pcabench.studies.compare.rules import FALSE_ALARM_RISK, Limit, Rules
from tests.measure import made_up
from tests.studies.stored import SPREAD, asv, cell, saved

TIMES = {"total", "upload", "fit", "transform", "train", "predict", "download"}


@pytest.fixture
def rule(tmp_path):
    def rule(base, head, slower=None, **about_head):
        sides = [side if isinstance(side, list) else [side] for side in (base, head)]
        return compare(
            saved(tmp_path / "base.json", *sides[0]),
            saved(tmp_path / "head.json", *sides[1], **about_head),
            slower=slower,
        )

    return rule


def metrics(ruling, verdict):
    return {check.metric for check in ruling.checks if check.verdict == verdict}


def gap(error):
    return {"classifier": Solve("made-up solver", {}, 2, error)}


@pytest.mark.parametrize(
    ("change", "changed"),
    [
        ({"seconds": 1.3}, TIMES),
        ({"memory": 1.2e8}, {"host memory"}),
        ({"accuracy": 0.78}, {"accuracy", "macro-F1"}),
        (gap(5e-4), {"objective gap"}),
        ({"status": "missed_target", **gap(2e-3)}, {"objective gap", "status"}),
    ],
)
def test_each_metric_has_its_direction(rule, change, changed):
    forwards, backwards = rule(cell(), cell(**change)), rule(cell(**change), cell())
    assert (forwards.exit_code, metrics(forwards, "worse")) == (1, changed)
    assert (backwards.exit_code, metrics(backwards, "better")) == (0, changed)


@pytest.mark.parametrize(
    ("base", "head"),
    [
        ({}, {}),
        ({"seconds": 100}, {"seconds": 110}),
        ({"seconds": 0.001}, {"seconds": 0.004}),
        ({"memory": 1e10}, {"memory": 1.05e10}),
        ({"memory": 0}, {"memory": 6e6}),
        ({"accuracy": 0.999}, {"accuracy": 0.997}),
        ({"accuracy": 0.3}, {"accuracy": 0.292}),
        (gap(1e-9), gap(1e-5)),
        (gap(5e-4), gap(9e-4)),
    ],
)
def test_a_change_must_be_both_relative_and_absolute(rule, base, head):
    ruling = rule(cell(**base), cell(**head))
    assert {check.verdict for check in ruling.checks} == {"same"}


@pytest.mark.parametrize("accuracy", [0.05, 0.5, 0.9, 1.0])
def test_two_points_of_accuracy_count_at_any_level(rule, accuracy):
    assert "accuracy" in metrics(
        rule(cell(accuracy=accuracy), cell(accuracy=accuracy - 0.02)), "worse"
    )


def test_the_time_limit_can_be_set(rule):
    assert [rule(cell(), cell(seconds=1.15), limit).exit_code for limit in (10, 20)] == [1, 0]


def test_device_memory_is_judged(rule):
    base, head = (cell("cupy", device_peak_bytes=n) for n in (10**9, 2 * 10**9))
    assert metrics(rule(base, head), "worse") == {"device memory"}


@pytest.mark.parametrize("status", [None, "unavailable", "crashed", "timeout", "unsupported"])
def test_a_cell_that_no_longer_runs_is_worse(rule, status):
    both, one = (
        [cell(), cell("sklearn")],
        [cell(), *[made_up.failed("sklearn", status)] * bool(status)],
    )
    assert [(c.cell, c.head) for c in rule(both, one).checks if c.verdict == "worse"] == [
        ("sklearn, 1,000 rows, pca 16", status or "absent")
    ]
    assert rule(one, both).verdict == "pass"


def test_one_process_a_side_never_passes_but_a_sure_loss_still_counts(rule):
    single = rule(cell(spread=()), cell(spread=()))
    assert single.exit_code == 2
    assert "pcabench run --processes 5" in single.reasons[0]
    assert rule(cell(), cell(seconds=9, spread=SPREAD[:4])).exit_code == 2
    assert rule(cell(spread=()), cell(accuracy=0.7, spread=())).exit_code == 1


def test_a_folder_of_runs_counts_each_as_a_process(tmp_path):
    for side, seconds in (("base", 1), ("head", 1.5)):
        for number, factor in enumerate(SPREAD):
            saved(tmp_path / side / f"{number}.json", cell(seconds=seconds * factor, spread=()))
    assert metrics(compare(tmp_path / "base", tmp_path / "head"), "worse") == TIMES
    saved(tmp_path / "head" / "other.json", cell(), cpu="Another")
    with pytest.raises(InputError, match="unlike machines"):
        compare(tmp_path / "base", tmp_path / "head")


def test_noise_that_could_hide_a_slowdown_is_no_pass(rule):
    ruling = rule(cell(), cell(spread=(0.5, 0.7, 1.0, 1.5, 2.0)))
    assert (ruling.exit_code, ruling.reasons) == (2, ["The samples are too noisy to tell."])


@pytest.mark.parametrize("other", [{"cpu": "Another CPU"}, {"threads": 1}])
def test_times_from_unlike_machines_are_not_judged_but_quality_is(rule, other):
    ruling = rule(cell(), cell(seconds=3), **other)
    assert ruling.exit_code == 2
    assert ruling.reasons[0].startswith("Base ran on Made-up CPU, 2 threads")
    assert metrics(rule(cell(), cell(accuracy=0.7), **other), "worse") == {"accuracy", "macro-F1"}


def test_another_gpu_is_another_machine(rule):
    assert rule(cell("cupy"), cell("cupy"), gpu="Another GPU").exit_code == 2


@pytest.mark.parametrize("other", [{"fingerprint": "beef"}, {"C": 10.0}, {"seed": 1}])
def test_other_problems_are_refused(rule, other):
    with pytest.raises(InputError, match=r"nothing to compare\. Base solved data f00d, seed 0"):
        rule(cell(), cell(accuracy=0.5), **other)


def test_nothing_in_common_is_refused(rule):
    with pytest.raises(InputError, match="No configuration is in both"):
        rule(cell(), cell(k=32))
    with pytest.raises(InputError, match="nothing ran in base"):
        rule(made_up.failed("numpy", "crashed"), cell())


@pytest.mark.parametrize(
    ("seconds", "pace", "verdict"),
    [
        (1.23, 1.2, "pass"),  # the machine slowed, and the code did not
        (1.6, 1.2, "worse"),
        (1.05, 0.82, "undecided"),  # a faster machine may be hiding slower code
        (1.5, 1.5, "undecided"),
    ],
)
def test_the_machines_drift_is_allowed_for(rule, seconds, pace, verdict):
    assert rule(cell(), cell(seconds=seconds, pace=0.01 * pace)).verdict == verdict


def test_the_cpus_drift_does_not_excuse_a_gpu(rule):
    assert rule(cell("cupy"), cell("cupy", 1.23, pace=0.012)).verdict == "worse"


def test_tuned_cells_are_timed_only_at_equal_settings(rule):
    def tuned(seconds, tol):
        return cell(seconds=seconds, settings="tuned", classifier=Solve("s", {"tol": tol}, 1, tol))

    assert rule(tuned(1, 1e-5), tuned(2, 1e-5)).verdict == "worse"
    other = rule([cell(), tuned(1, 1e-5)], [cell(), tuned(2, 9e-4)])
    assert (other.verdict, metrics(other, "not judged")) == ("pass", {"total"})
    with pytest.raises(InputError, match="Tuning chose other settings"):
        rule(tuned(1, 1e-5), tuned(2, 9e-4))


def test_an_interrupted_or_damaged_run_is_refused(tmp_path):
    base, head = saved(tmp_path / "base.json", cell()), tmp_path / "head.json"
    save_run(replace(made_up.run(cell()), complete=False), head)
    with pytest.raises(InputError, match="interrupted"):
        compare(base, head)
    document = json.loads(base.read_text())
    del document["cells"][0]["processes"][2]["samples"]["fit"]
    head.write_text(json.dumps(document))
    with pytest.raises(InputError, match="damaged"):
        compare(base, head)


@pytest.mark.parametrize("together", [True, False])
def test_false_alarms_stay_rare_however_many_cells_there_are(together):
    """With next to no limit on size, only the test stands between noise and an alarm."""
    rng, rules = np.random.default_rng(0), Rules(Limit(1e-9, 1e-9), together)

    def side():
        times = rng.lognormal(0, 0.05, (30, 5))
        cells = (Reading("ok", MET, "", {"fit": tuple(row)}) for row in times)
        return Side({("", str(number)): reading for number, reading in enumerate(cells)})

    alarms = [any(c.verdict == "worse" for c in rules.check(side(), side())) for _ in range(200)]
    assert np.mean(alarms) <= 2 * FALSE_ALARM_RISK


@pytest.mark.parametrize(
    ("sklearn", "about", "verdict", "worse"),
    [
        ((2.0, 0.2), {}, "pass", set()),
        ((2.0, 0.1), {}, "pass", set()),
        ((3.0, 0.2), {}, "worse", {"total"}),
        ((2.0, 0.22), {}, "worse", {"accuracy"}),
        ("skipped", {}, "worse", {"status"}),
        ("failed", {}, "worse", {"status"}),
        ((2.45, 0.2), {"pace": 0.011}, "pass", set()),
        ((3.0, 0.2), {"rounds": 2}, "undecided", set()),
        ((3.0, 0.2), {"cpu": "Another"}, "undecided", set()),
    ],
)
def test_asvs_results(tmp_path, sklearn, about, verdict, worse):
    base = asv(tmp_path, "a", [(1.0, 0.2), (2.0, 0.2)])
    ruling = compare(base, asv(tmp_path, "b", [(1.0, 0.2), sklearn], **about))
    assert (ruling.verdict, metrics(ruling, "worse")) == (verdict, worse)


def test_asvs_folders_must_hold_one_result_of_the_same_benchmarks(tmp_path):
    cells = [(1.0, 0.2), "skipped"]
    for name in "ab":
        asv(tmp_path / name, name, cells)
    assert {check.verdict for check in compare(tmp_path / "a", tmp_path / "b").checks} == {"same"}
    with pytest.raises(InputError, match="all were skipped"):
        compare(*(asv(tmp_path / "idle", name, ["skipped"] * 2) for name in "ab"))
    changed = asv(tmp_path / "b", "c", cells, version="another")
    with pytest.raises(InputError, match="2 commits"):
        compare(tmp_path / "a", tmp_path / "b")
    with pytest.raises(InputError, match="nothing to compare"):
        compare(tmp_path / "a", changed)
    with pytest.raises(InputError, match="nothing to compare"):
        compare(tmp_path / "a", saved(tmp_path / "run.json", cell()))
    changed.write_text(changed.read_text()[:-9])
    with pytest.raises(InputError, match="damaged"):
        compare(tmp_path / "a", changed)
    (tmp_path / "b" / "benchmarks.json").unlink()
    with pytest.raises(InputError, match=r"needs benchmarks\.json"):
        compare(tmp_path / "a", changed)
