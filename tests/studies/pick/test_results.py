"""Answers from stored measurements, which here are made up so that the truth is known."""

import ast
import math
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import brentq

from pcabench import pick
from pcabench.errors import InputError
from pcabench.measure.records import Solve
from pcabench.measure.store import read_runs
from pcabench.studies.pick.evidence import gather
from pcabench.studies.pick.model import Model
from pcabench.studies.pick.ranking import rank
from pcabench.studies.pick.records import Question
from pcabench.studies.pick.shape import Shape
from tests.measure import made_up
from tests.studies.pick.worlds import CARD_BYTES, CPU, GPU, SHAPES, SLOW_CPU, Law, runs, stored

BOTH = {"numpy": CPU, "sklearn": SLOW_CPU, "cupy": GPU}
LARGE = Shape(1_000_000, 512, 64, 3)


@pytest.fixture
def ask(tmp_path):
    def ask(some, shape=LARGE, **how):
        some = runs(some) if isinstance(some, dict) else some
        return pick(**asdict(shape), results=stored(tmp_path / "results", some), **how)

    return ask


def by_name(picked):
    others = [each.prediction for each in picked.excluded if each.prediction]
    return {each.backend: each for each in (*picked.ranking, *others)}


def reasons(picked):
    return {each.backend: each.reason for each in picked.excluded}


def test_the_ranking_follows_the_laws_beyond_the_measurements(ask):
    picked = ask(BOTH)
    assert [each.backend for each in picked.ranking] == ["cupy", "numpy", "sklearn"]
    for each in picked.ranking:
        truth = BOTH[each.backend].seconds(LARGE)
        assert each.seconds == pytest.approx(truth, rel=0.25)
        assert each.low < truth < each.high
        assert each.beyond == ("1,000,000 rows, where the most measured was 200,000",)
    assert picked.ranking[0].hardware == "Made-up GPU"


def test_only_what_lies_outside_the_measurements_is_marked(ask):
    assert not any(each.extrapolated for each in ask(BOTH, Shape(50_000, 512, 32, 3)).ranking)
    beyond = ask(BOTH, Shape(50_000, 128, 32, 10, "float64")).ranking[0].beyond
    assert [way.split(",")[0] for way in beyond] == ["128 dims", "float64", "10 classes"]


@pytest.mark.parametrize("fits", [None, 1, 200])
def test_the_crossover_is_where_the_laws_cross(ask, fits):
    def lead(rows):
        shape = replace(LARGE, rows=rows)
        cpu, gpu = CPU.seconds(shape), GPU.seconds(shape)
        if fits is None:
            return cpu - gpu
        again = gpu - GPU.stages(shape)["upload"]
        return CPU.startup + fits * cpu - (GPU.startup + gpu + (fits - 1) * again)

    found = ask({"numpy": CPU, "cupy": GPU}, fits=fits).crossover
    assert found.rows == pytest.approx(brentq(lead, 1e3, 1e8), rel=0.25)
    assert (found.gpu, found.cpu, found.extrapolated) == ("cupy", "numpy", fits == 1)
    # Once the scores leave the card, each iteration uploads the rows again.
    assert found.behind_again == pytest.approx(0.48 * CARD_BYTES / (64 * 4), rel=0.1)


def test_a_gpu_that_never_overtakes_or_always_leads_has_no_crossing_point(ask):
    assert ask({"numpy": CPU, "cupy": replace(GPU, byte=1e-8)}).crossover.rows is None
    ahead = ask({"numpy": CPU, "cupy": Law(1e-13, call=1e-4)}).crossover
    assert ahead.rows == ahead.fewest_tried


def test_nothing_is_said_of_hardware_that_nobody_measured(ask):
    picked = ask({"numpy": CPU}, backends="numpy,cupy")
    assert (picked.crossover, list(by_name(picked))) == (None, ["numpy"])
    assert reasons(picked) == {"cupy": "nobody measured it"}


def test_start_up_is_paid_once_and_so_is_the_upload(ask):
    slow_link = {"numpy": CPU, "cupy": replace(GPU, byte=2e-9)}
    assert [ask(slow_link, fits=fits).backend for fits in (None, 1, 50)] == ["numpy"] * 2 + ["cupy"]
    gpu = ask(slow_link, fits=50).ranking[0]
    warm = sum(gpu.stages.values())
    assert gpu.first_fit_seconds == pytest.approx(GPU.startup + warm)
    assert gpu.seconds == pytest.approx(GPU.startup + 50 * warm - 49 * gpu.stages["upload"])


def test_our_start_up_includes_that_of_scikit_learn_which_our_estimators_load(ask):
    ours = by_name(ask({"numpy": replace(CPU, startup=0.2), "sklearn": SLOW_CPU}))["numpy"]
    assert ours.first_fit_seconds - ours.seconds == pytest.approx(1.2)


def test_a_backend_that_missed_the_target_cannot_win(ask):
    picked = ask({"numpy": CPU, "cupy": replace(GPU, error=2e-3)})
    assert (picked.backend, reasons(picked)) == ("numpy", {"cupy": "it missed the quality target"})
    assert by_name(picked)["cupy"].seconds < picked.ranking[0].seconds
    assert picked.crossover is None


def test_what_does_not_fit_is_streamed_or_left_out(ask):
    shape = Shape(2_000_000, 512, 16, 3)  # 4.1 GB, on a machine of 8.6 GB
    found = by_name(ask(BOTH, shape))
    assert found["sklearn"].peak_bytes == pytest.approx(2 * shape.bytes, rel=0.15)
    assert [(found[n].fits, found[n].streamed) for n in ("numpy", "sklearn")] == [
        (True, False),
        (False, False),
    ]
    tight = ask(BOTH, shape, memory="1GB")
    assert (by_name(tight)["numpy"].fits, by_name(tight)["numpy"].streamed) == (True, True)
    assert "does not fit" in reasons(tight)["sklearn"]
    assert "is not counted" in tight.assumptions[1]


def test_scores_that_cannot_be_kept_cost_a_pass_for_each_iteration(ask):
    shape = Shape(4_000_000, 512, 128, 3)
    kept, passing = (ask({"numpy": CPU}, shape, memory=m).ranking[0] for m in ("4GB", "1GB"))
    assert passing.peak_bytes < 1e9 < kept.peak_bytes
    assert passing.stages["train"] > kept.stages["train"]
    assert "each iteration" in passing.beyond[-1]


def test_rows_beyond_the_card_are_uploaded_on_each_pass_or_refused(ask):
    shape, laws = Shape(10_000_000, 512, 16, 3), {"cupy": GPU, "cuml": GPU, "sklearn-cupy": GPU}
    picked = ask(laws, shape, memory="100GB")
    [ours] = picked.ranking
    assert (ours.backend, ours.streamed) == ("cupy", True)
    assert ours.stages["upload"] == pytest.approx(2 * GPU.stages(shape)["upload"], rel=0.2)
    assert "on the card" in reasons(picked)["sklearn-cupy"]
    assert "32 bits" in reasons(picked)["cuml"]


def test_scores_come_back_from_the_card_only_without_labels(ask):
    shape = replace(LARGE, classes=0)
    stages = ask({"cupy": GPU}, shape).ranking[0].stages
    assert stages["download"] == pytest.approx(GPU.byte * shape.score_bytes, rel=0.25)
    assert "download" not in ask({"cupy": GPU}).ranking[0].stages


def test_machines_are_ranked_together_and_never_mixed(ask):
    picked = ask(runs({"numpy": CPU}, cpu="Quick") + runs({"numpy": SLOW_CPU}, cpu="Slow"))
    quick, slow = picked.ranking
    assert (quick.hardware, slow.hardware) == ("Quick, 2 threads", "Slow, 2 threads")
    assert slow.seconds == pytest.approx(2 * quick.seconds, rel=0.1)


def test_of_two_versions_on_one_machine_the_later_counts(ask):
    later = [replace(run, pcabench="0.2.0", created="2001") for run in runs({"numpy": CPU})]
    [found] = ask(later + runs({"numpy": SLOW_CPU})).ranking
    assert found.seconds == pytest.approx(CPU.seconds(LARGE), rel=0.2)


def test_sparse_results_say_what_they_cannot_know(ask, tmp_path):
    rich = ask({"numpy": CPU}).ranking[0]
    one = stored(tmp_path / "one", runs({"numpy": CPU}, SHAPES[:1]))
    sparse = pick(**asdict(LARGE), results=one / "0.json")
    assert "one row count (2,000), one width (256), one k (16)" in sparse.notes[0]
    assert sparse.ranking[0].high / sparse.ranking[0].low > 2 * rich.high / rich.low


def test_results_without_labels_or_without_pca_answer_what_they_can(ask):
    bare = runs({"numpy": CPU}, [replace(shape, classes=0) for shape in SHAPES])
    svd = [replace(r, cells=tuple(replace(c, reducer="svd") for c in r.cells)) for r in bare]
    picked = ask(svd)
    assert (picked.shape.classes, picked.C) == (0, None)
    assert "pcabench.TruncatedSVD(64" in picked.python
    assert "for truncated SVD" in picked.notes[-2]
    assert "no training" in picked.notes[-1]


def test_rough_settings_tuned_to_one_cell_are_not_carried_to_another(ask):
    options = {"svd_solver": "randomized", "iterated_power": 1, "assume_finite": True}
    rough = Solve("randomized", options, 2, 9e-4)
    lucky = [
        replace(run, cells=(replace(run.cells[0], settings="tuned", decomposition=rough),))
        for run in runs({"sklearn": Law(1e-13)})
    ]
    [found] = ask(runs({"sklearn": SLOW_CPU}) + lucky).ranking
    assert found.decomposition.options["svd_solver"] == "covariance_eigh"


def test_a_tolerance_on_the_summed_loss_grows_with_the_rows(ask):
    tol = ask({"sklearnex": CPU}).ranking[0].classifier.options["tol"]
    assert tol == pytest.approx(2e-4 * LARGE.rows)


def test_a_plug_in_of_the_other_machine_is_ranked_and_a_failed_backend_is_explained(ask, tmp_path):
    failed = made_up.run(made_up.failed("cuml", "timeout", "not finished"))
    picked = ask([*runs({"stranger": CPU}), failed])
    assert (picked.backend, reasons(picked)) == (
        "stranger",
        {"cuml": "timeout at 1,000 rows: not finished"},
    )
    with pytest.raises(InputError, match="No backend has a timed decomposition"):
        pick(**asdict(LARGE), results=stored(tmp_path / "failed", [failed]))


def test_a_failed_cell_is_told_and_sparse_rows_are_no_guide_to_dense_ones(ask):
    failed = made_up.run(made_up.failed("numpy", "out_of_memory", "killed", rows=900_000))
    sparse = [replace(r, data=replace(r.data, sparse=True)) for r in runs({"numpy": Law(1e-15)})]
    picked = ask([*runs({"numpy": CPU}), failed, *sparse])
    assert picked.ranking[0].seconds == pytest.approx(CPU.seconds(LARGE), rel=0.2)
    assert "out_of_memory at 900,000 rows" in picked.notes[-1]


def test_real_results_give_back_what_they_measured():
    folder, path = Path(__file__).parents[3] / "results", Path(__file__).with_name("run-200k.json")
    found = by_name(pick(rows=200_000, dims=768, components=256, results=path))
    assert found["numpy"].seconds == pytest.approx(0.598, rel=0.12)
    assert found["sklearnex"].seconds == pytest.approx(1.95, rel=0.12)
    assert pick(rows=50_000, dims=384, components=32, classes=0, results=folder).ranking


def test_any_shape_gets_finite_ordered_figures_and_code_that_parses():
    path = Path(__file__).with_name("run-200k.json")
    rng = np.random.default_rng(0)
    models = [Model(each) for each in gather(read_runs(path) + runs({"cupy": GPU, "cuml": GPU}))]
    for _ in range(60):
        rows, dims = (round(10 ** rng.uniform(0.3, most)) for most in (12, 5))
        k = round(min(rows, dims) ** rng.uniform(0, 1))
        classes = int(min(rng.choice([0, 2, 3, 50_000]), rows))
        shape = Shape(rows, dims, k, classes, str(rng.choice(["int8", "float16", "float64"])))
        ranking, excluded = rank(models, Question(shape, 1.0, 5, None, rng.choice([None, 2.0])))
        assert len(ranking) + len(excluded) == len(models)
        for each in ranking:
            assert 0 < each.low <= each.seconds <= each.high < math.inf
            assert each.further_fit_seconds <= each.first_fit_seconds <= each.seconds
            assert each.peak_bytes >= (0 if each.streamed or each.device == "gpu" else shape.bytes)
            ast.parse(each.python)
