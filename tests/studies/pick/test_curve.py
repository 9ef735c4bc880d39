import numpy as np
import pytest

from pcabench.studies.pick.curve import Curve, Measurement
from pcabench.studies.pick.shape import Shape, Term

SHAPES = [Shape(rows, dims, 8) for rows in (1_000, 8_000, 30_000) for dims in (128, 512, 1024)]


def terms(shape):
    return [Term(1e-3, 0), Term(3e-12 * shape.rows * shape.dims**2), Term(6e-11 * shape.dims**3)]


def law(shape, costs):
    return np.dot([1, shape.rows * shape.dims**2, shape.dims**3], costs)


@pytest.mark.parametrize("speed", [0.01, 1, 30])
def test_a_law_is_recovered_at_ten_times_the_size_on_any_hardware(speed):
    costs, far = (2e-3, 5e-12 * speed, 2e-11 * speed), Shape(300_000, 1024, 8)
    curve = Curve([Measurement(shape, terms(shape), law(shape, costs)) for shape in SHAPES])
    assert curve.at(far, terms(far)).value == pytest.approx(law(far, costs), rel=0.15)


def test_intervals_hold_the_truth_about_as_often_as_they_say():
    rng, far, held, widths = np.random.default_rng(0), Shape(300_000, 768, 8), [], []
    for _ in range(60):
        costs = np.array([1e-3, 3e-12, 6e-11]) * rng.lognormal(0, 0.8, 3)
        points = [Measurement(s, terms(s), law(s, costs) * rng.lognormal(0, 0.12)) for s in SHAPES]
        found = Curve(points).at(far, terms(far))
        held.append(found.low <= law(far, costs) * rng.lognormal(0, 0.12) <= found.high)
        widths.append(found.high / found.low)
    assert 0.8 <= np.mean(held) < 1
    assert np.median(widths) < 2.5


def test_one_measurement_is_repeated_where_it_was_made_and_doubted_elsewhere():
    here, there = Shape(1_000, 1024, 8), Shape(1_000_000, 1024, 8)
    curve = Curve([Measurement(here, terms(here), 0.2)])
    near, far = (curve.at(shape, terms(shape)) for shape in (here, there))
    assert near.value == pytest.approx(0.2, rel=0.02)
    assert near.high / near.low < 1.5
    assert far.high / far.low > 10
