import json
from dataclasses import replace

import pytest

from tests.cli.invoke import invoke
from tests.studies.pick.worlds import CPU, GPU, SLOW_CPU, runs, stored

SHAPE = ("--rows", "1M", "--dims", 512, "--components", 64)


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    laws = {"numpy": CPU, "sklearn": replace(SLOW_CPU, error=0.1), "cupy": GPU}
    stored(tmp_path / "rented", runs(laws, gpu="[red]GPU\x1b[2J"))


def test_json_has_the_backend_and_a_ranking_in_order(capfd):
    ended = invoke(capfd, "pick", *SHAPE, "--results", "rented", "--json")
    document = json.loads(ended.out)
    seconds = [each["seconds"] for each in document["ranking"]]
    assert [each["backend"] for each in document["ranking"]] == [document["backend"], "numpy"]
    assert (ended.code, seconds) == (0, sorted(seconds))
    assert document["excluded"][0]["backend"] == "sklearn"
    assert document["crossover"]["gpu"] == "cupy"


def test_the_terminal_calls_it_a_prediction_and_ends_with_the_code(capfd):
    arguments = "pick", *SHAPE, "--results", "rented"
    code, text = (
        json.loads(invoke(capfd, *arguments, "--json").out)["python"],
        invoke(capfd, *arguments).out,
    )
    for said in (
        "Use made-up cupy (backend cupy): predicted",
        "start-up puts numpy ahead",
        "predicted to overtake the CPU at about",
        "* Extrapolated for cupy, numpy, sklearn: 1,000,000 rows",
        "Not ranked: sklearn (it missed the quality target)",
        r"[red]GPU\x1b[2J",
    ):
        assert said in text
    assert text.endswith(f"{code}\n")


def test_no_winner_is_an_answer_too(capfd):
    ended = invoke(capfd, "pick", *SHAPE, "--results", "rented", "--backends", "sklearn")
    assert (ended.code, "No backend that was measured can do this." in ended.out) == (0, True)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("--components", 4), "--rows and --dims"),
        (("--rows", 100, "--dims", 8, "--components", 9), "between 1 and 8"),
        (("--rows", 1, "--dims", 8, "--components", 1), "at least 2 rows"),
        (("--rows", "1e30", "--dims", 8, "--components", 2), "rows must be"),
        (("--rows", 100, "--dims", 10**6, "--components", 2), "the limit is"),
        (("--rows", "1k,2k", "--dims", 8, "--components", 2), "one number"),
        ((*SHAPE, "--classes", 1), "classes must be"),
        ((*SHAPE, "--dtype", "int4"), "float16, float32 or float64"),
        ((*SHAPE, "--fits", 0), "fits must be"),
        ((*SHAPE, "-C", 0), "above 0"),
        ((*SHAPE, "--backends", "nope"), "no backend 'nope'"),
        ((*SHAPE, "--labels", "y.txt"), "needs data"),
        ((*SHAPE, "--results", "nowhere"), "is not there"),
        ((*SHAPE, "--results", "rented", "--verify"), "about this machine"),
        ((*SHAPE, "--save", "rented"), "exists"),
        (("--rows", "1e11", "--dims", 512, "--components", 8, "--verify"), "can be spared"),
        (("digits", *SHAPE), "cannot change your data"),
        (("digits", "--components", 65), "between 1 and 64"),
        (("missing.npy", "--components", 2), "missing.npy"),
    ],
)
def test_bad_input_is_refused_before_anything_is_measured(capfd, tmp_path, arguments, cause):
    assert invoke(capfd, "pick", *arguments).refused(cause)
    assert not (tmp_path / "cache").exists()
