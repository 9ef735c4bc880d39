"""The figures of a comparison agree with each other, however disturbed its processes were."""

import io
import json
import re
from contextlib import redirect_stdout

import numpy as np
import pytest
from rich.console import Console

from pcabench.report.compare import markdown, print_ruling
from pcabench.studies.compare.readings import MET, Reading, Side
from pcabench.studies.compare.rules import LIVE_TIME, Rules
from pcabench.studies.compare.study import Ruling

ROW = re.compile(r"(total|fit|train|predict)\W+([\d.]+) (m?s)\W+([\d.]+) (m?s)[ |]+([-+][\d.]+)%")


def disturbed(seed, live):
    rng = np.random.default_rng(seed)
    machine, sides = rng.lognormal(0, 0.3, count := rng.choice([5, 10])), []
    for _ in range(2):
        typical = {"fit": 0.3, "train": 0.006, "predict": 10 ** rng.uniform(-4, -2)}
        stages = {s: t * machine * rng.lognormal(0, 0.2, count) for s, t in typical.items()}
        seconds = {name: tuple(map(float, times)) for name, times in stages.items()}
        seconds = {"total": tuple(map(float, sum(stages.values()))), **seconds}
        sides.append(Side({("problem", "cell"): Reading("ok", MET, "box", seconds)}))
    return Ruling("a", "b", live, LIVE_TIME, tuple(Rules(LIVE_TIME, live).check(*sides)), {})


def in_json(ruling):
    checks = json.loads(json.dumps(ruling.as_dict()))["checks"]
    return {c["metric"]: (c["base"], c["head"], c["ratio"]) for c in checks if c["ratio"]}


def in_text(text):
    unit = {"s": 1, "ms": 1e-3}
    return {
        name: (float(base) * unit[one], float(head) * unit[other], 1 + float(change) / 100)
        for name, base, one, head, other, change in ROW.findall(text)
    }


def in_terminal(ruling):
    with redirect_stdout(text := io.StringIO()):
        print_ruling(Console(width=150, color_system=None), ruling, everything=True)
    return in_text(text.getvalue())


@pytest.mark.parametrize("live", [True, False])
@pytest.mark.parametrize(
    ("read", "rounding"),
    [(in_json, 1e-9), (in_terminal, 0.03), (lambda ruling: in_text(markdown(ruling)), 0.03)],
)
def test_the_change_leads_from_base_to_head_and_no_stage_passes_the_total(read, rounding, live):
    for seed in range(60):
        rows = read(disturbed(seed, live))
        assert rows.keys() >= {"total", "fit"}
        for base, head, ratio in rows.values():
            assert head / base == pytest.approx(ratio, rel=rounding)
            assert base <= rows["total"][0]
            assert head <= rows["total"][1]
