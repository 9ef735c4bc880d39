import json
from pathlib import Path

import pytest

from bench.scripts.pick_evidence import SHAPES, summary
from pcabench.studies.pick.calibration import STEPS


def entry(backend, predicted, measured):
    figures = {"predicted": predicted, "low": 0.9 * predicted, "high": 1.3 * predicted}
    sizes = {"predicted_bytes": 1, "measured_bytes": 1}
    return {"backend": backend, "status": "ok", "measured": measured, **figures, **sizes}


def test_the_summary_judges_the_first_choice_against_the_fastest_that_remains():
    race = [entry("numpy", 1, 1), entry("sklearn", 2, 4), entry("sklearnex", 3, 2.5)]
    everyone, others = (summary([{"backends": race}], without) for without in (None, "numpy"))
    assert (everyone["chosen_over_fastest"], others["chosen_over_fastest"]) == ([1], [1.6])
    assert (everyone["median_error"], everyone["within_interval"]) == (pytest.approx(0.2), 1)
    assert others["chosen_within_10_percent"] == 0


def test_the_shapes_lie_outside_the_calibration_and_reach_ten_times_its_size():
    largest = max(step.shape.rows * step.shape.dims for step in STEPS)
    assert len(SHAPES) >= 12
    assert not {step.shape for step in STEPS} & set(SHAPES)
    assert max(shape.rows * shape.dims for shape in SHAPES) == 10 * largest


def test_the_published_summary_follows_from_the_published_measurements():
    found = json.loads((Path(__file__).parents[2] / "results" / "pick-evidence.json").read_text())
    assert summary(found["shapes"]) == found["all"]
    assert summary(found["shapes"], "numpy") == found["without_engine"]
