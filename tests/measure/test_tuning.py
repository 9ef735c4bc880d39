import math

import numpy as np
import pytest

from pcabench.backends.centring import with_centring
from pcabench.backends.protocol import Problem
from pcabench.measure.tuning import OUT_OF_TIME, Tuner, best_together, thread_counts
from pcabench.measure.workload import Choice

LEVELS = 20


class Library:
    """Solvers, each with its loosest good level and its seconds a level for each thread count."""

    def __init__(self, gain=4.6, **solvers):
        self.solvers, self.gain = solvers, gain
        self.grids = [[{"solver": s, "level": r} for r in range(LEVELS)] for s in solvers]
        self.spent, self.calls = 0.0, []

    def seconds(self, choice):
        if not choice.options:
            return 1000.0
        return self.solvers[choice.options["solver"]][1][choice.threads] * (
            choice.options["level"] + 1
        )

    def __call__(self, choice, limit, scored):
        self.calls.append((choice, scored))
        seconds = self.seconds(choice)
        self.spent += min(seconds, limit)
        if seconds > limit:
            return None
        if not choice.options:
            return seconds, 1e9
        needed = self.solvers[choice.options["solver"]][0]
        return seconds, 0.9 * self.gain ** (needed - choice.options["level"]) if scored else 0

    def tune(self, tuner=None, budget=math.inf, kind=None):
        tuner = tuner or Tuner([2, 1])
        return tuner.tune(self.grids, self, lambda: budget - self.spent, kind)


@pytest.mark.parametrize("seed", range(60))
def test_the_winner_is_that_of_trying_everything(seed):
    rng, tuner = np.random.default_rng(seed), Tuner([2, 1])
    for _ in range(3):  # each starts from the last one's winner, which is now wrong
        solvers = {  # two threads take half as long at best
            name: (int(rng.integers(LEVELS)), {1: one, 2: one * (0.5 + rng.lognormal(-0.7))})
            for name, one in zip("abc", rng.lognormal(size=3), strict=True)
        }
        library = Library(rng.choice([1.12, 4.6, 50]), **solvers)
        good = [Choice({"solver": s, "level": solvers[s][0]}, n) for s in solvers for n in (1, 2)]
        winner, best = library.tune(tuner)[0], min(good, key=library.seconds)
        assert winner in good
        # A solver that is far off with a fifth of the leader's time to go is given up.
        slack = 1 if library.gain < 2 else 1.25
        assert library.seconds(winner) <= slack * library.seconds(best)


def test_a_hopeless_solver_costs_a_few_times_the_leader_at_most():
    alone = Library(good=(5, {1: 1, 2: 1}))
    both = Library(good=(5, {1: 1, 2: 1}), bad=(15, {1: 500, 2: 500}))
    winner, trials = both.tune()
    assert winner == alone.tune()[0]
    assert {t.outcome for t in trials if t.options.get("solver") == "bad"} == {"dropped"}
    assert both.spent - alone.spent < 10 * both.seconds(winner)


@pytest.mark.parametrize(("needed", "cost"), [(6, 1.1), (15, 0.9)])
def test_a_solver_that_misses_and_cannot_catch_up_is_not_tightened(needed, cost):
    library = Library(good=(5, {1: 1}), bad=(needed, {1: cost}))
    trials = library.tune(Tuner([1]))[1]
    assert [t.outcome for t in trials if t.options.get("solver") == "bad"] == ["missed_target"]


def test_a_solver_gets_no_more_threads_where_they_could_not_close_the_gap():
    library = Library(good=(5, {1: 1e-3, 2: 1e-3}), bad=(5, {1: 1, 2: 0.5}))
    trials = library.tune()[1]
    assert {t.threads for t in trials if t.options.get("solver") == "bad"} == {1}
    assert {t.threads for t in trials if t.options.get("solver") == "good"} == {1, 2}


@pytest.mark.parametrize(("plain_seconds", "tried"), [(2.0, {"a"}), (0.5, {"a", "b"})])
def test_once_centring_pays_only_the_leader_is_tried_without_it(plain_seconds, tried):
    def attempt(choice, limit, scored):
        seconds = {"a": 1, "b": 3}.get(choice.options.get("solver"), 9)
        return seconds * (1 if "centre" in choice.options else plain_seconds), 0.5

    grids = with_centring(Problem("logistic", 9, 9, 2), [[{"solver": s}] for s in "ab"])
    winner, trials = Tuner([1]).tune(grids, attempt, lambda: 99)
    assert {t.options["solver"] for t in trials if t.options.keys() == {"solver"}} == tried
    assert ("centre" in winner.options) == (plain_seconds > 1)


def test_a_search_starts_from_the_winner_of_its_kind_or_else_the_last():
    tuner = Tuner([2, 1])
    narrow = {"a": (2, {1: 1, 2: 2}), "b": (9, {1: 3, 2: 3})}
    wide = {"a": (17, {1: 3, 2: 3}), "b": (12, {1: 2, 2: 1})}
    cold = Library(**narrow)
    narrow_winner = cold.tune(tuner, kind=16)[0]
    wide_winner = Library(**wide).tune(tuner, kind=256)[0]
    new_kind, again = Library(**wide), Library(**narrow)
    new_kind.tune(tuner, kind=768)
    again.tune(tuner, kind=16)
    assert new_kind.calls[0][0] == wide_winner
    assert again.calls[0][0] == narrow_winner
    assert again.spent < cold.spent


def test_quality_is_judged_once_whatever_the_thread_count():
    library = Library(a=(8, {1: 1, 2: 1}))
    library.tune()
    checked = [
        choice.options["level"] for choice, scored in library.calls if scored and choice.options
    ]
    assert len(checked) == len(set(checked))


def test_as_shipped_can_win():
    def attempt(choice, limit, scored):
        return (5.0 if choice.options else 1.0), 0.5

    assert Tuner([1]).tune([[{"tol": 1}]], attempt, lambda: 99)[0] == Choice({}, 1)


def test_where_nothing_meets_the_target_the_nearest_miss_is_returned():
    winner, trials = Library(a=(LEVELS + 1, {1: 1, 2: 1})).tune()
    assert winner.options["level"] == LEVELS - 1
    assert {trial.outcome for trial in trials} == {"missed_target"}


@pytest.mark.parametrize("budget", [0, 3, 30])
def test_running_out_of_time_stops_the_search_and_is_recorded(budget):
    library = Library(a=(9, {1: 1, 2: 1}), b=(9, {1: 1, 2: 1}))
    outcomes = [trial.outcome for trial in library.tune(budget=budget)[1]]
    assert library.spent <= budget
    assert outcomes.index(OUT_OF_TIME) == len(outcomes) - 1


def test_a_short_time_is_taken_twice():
    times = {"a": iter([0.050, 0.050]), "b": iter([0.060, 0.020])}

    def attempt(choice, limit, scored):
        return (next(times[choice.options["solver"]]), 0.5) if choice.options else None

    winner, _ = Tuner([1]).tune([[{"solver": "a"}], [{"solver": "b"}]], attempt, lambda: 99)
    assert winner.options == {"solver": "b"}


@pytest.mark.parametrize(
    ("given", "first", "warm", "expected"),
    [
        ((4, 4), 0.30, {(4, 4): 0.30, (1, 4): 0.10, (4, 1): 0.20}, (1, 4)),
        ((4, 4), 0.30, {(4, 4): 0.30, (1, 4): 0.40, (4, 1): 0.20}, (4, 1)),
        ((4, 4), 0.30, {(4, 4): 0.10, (1, 4): 0.20, (4, 1): 0.20}, (4, 4)),  # it was only cold
        ((1, 4), 0.30, {(1, 4): 0.30, (1, 1): 0.20}, (1, 1)),
        ((1, 1), 0.30, {}, (1, 1)),
        ((4, 4), 9.00, {}, (4, 4)),  # too long for a spinning pool to matter
    ],
)
def test_thread_counts_are_checked_in_the_whole_pipeline(given, first, warm, expected):
    reduce, train = Choice({"tol": 1}, given[0]), Choice({"tol": 2}, given[1])
    found = best_together(lambda a, b: warm[a.threads, b.threads], reduce, train, first)
    assert found == (Choice({"tol": 1}, expected[0]), Choice({"tol": 2}, expected[1]))


def test_thread_counts_run_from_all_to_one():
    assert [thread_counts(n) for n in (1, 2, 16, 96)] == [[1], [2, 1], [16, 4, 1], [96, 24, 6, 1]]
