import io
from dataclasses import replace

import pytest
from rich.console import Console

from pcabench.measure.records import Trial
from pcabench.report import words
from pcabench.report.run.terminal import print_runs
from tests.measure.made_up import cell, failed, grid, run


def printed(*runs, width=1000):
    out = Console(file=io.StringIO(), width=width, force_terminal=True, color_system=None)
    print_runs(out, list(runs))
    return out.file.getvalue().strip()


def test_the_answer_comes_first():
    first, second, third, *_ = printed(grid({"numpy": 1.0, "sklearn": 6.0})).splitlines()
    assert first.endswith("at 10,000 rows: numpy, tuned, k=64: 10 s, accuracy 0.795.")
    assert second.startswith("Most accurate: 0.800 with no reduction, in 25 s")
    assert "(numpy, default) runs at 3.0x" in third
    assert third.endswith("(sklearn, tuned).")


def test_it_says_when_the_engine_loses_or_draws():
    assert "slower than another library in 3 of 3" in printed(
        run(cell("numpy", 2.0), cell("faiss", 1.0))
    )
    assert "within noise" in printed(run(cell("numpy", 1.0), cell("faiss", 1.001)))


@pytest.mark.parametrize("machines", [1, 2])
def test_each_cell_takes_one_line_of_80_columns(machines):
    cells = cell("sklearnex", 0.01234, status="missed_target", k=1024), cell("numpy", 0.0456)
    runs = [
        run(*cells, cpu=f"A made-up processor with a long name, number {n}")
        for n in range(machines)
    ]
    lines = printed(*runs, width=80).splitlines()
    assert max(map(len, lines)) <= 80
    rows = [line for line in lines if "12.3 ms" in line]
    assert len(rows) == machines
    assert all("sklearnex" in row and "default" in row and "missed" in row for row in rows)


def test_what_weakens_a_result_is_said():
    good = cell("sklearn", 1.0, settings="tuned")
    hurried = replace(good.classifier, trials=(Trial({}, 1, "out_of_time", None),))
    weakened = {
        "interrupted": replace(run(good), complete=False),
        "no interval": run(good, repeats=2),
        "Tuning was off": run(good, tune=False),
        "cut tuning short in 1 of": run(replace(good, classifier=hurried)),
        "varied by up to 2.0x": run(good, cell("numpy", 1.0), cell("faiss", 1.0, pace=0.02)),
        "cuml: 1 configuration timeout (slow)": run(good, failed("cuml", "timeout", "slow")),
    }
    for warning, weak in weakened.items():
        assert warning in printed(weak)
        assert warning not in printed(run(good))


def test_users_text_cannot_steer_the_terminal():
    name = "[bold red]x[/]\x1b]0;title\x07\u202e:smile:"
    text = printed(run(cell("numpy", 1.0), failed("cuml", "crashed", name), name=name))
    assert text.count(r"[bold red]x[/]\x1b]0;title\x07\u202e:smile:") == 2
    assert "\x1b" not in text


def test_figures_are_rounded_without_spilling_into_exponents():
    times = [None, 1e-7, 0.00042, 0.0009999, 0.9994, 0.9996, 99.7, 4321.0]
    assert [words.duration(seconds) for seconds in times] == (
        ["-", "<0.01 ms", "0.42 ms", "1 ms", "999 ms", "1 s", "100 s", "4,321 s"]
    )
    assert [words.size(n) for n in (0, 999_600, 3.07e9)] == ["0 B", "1 MB", "3.07 GB"]
