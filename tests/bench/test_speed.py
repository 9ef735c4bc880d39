"""The speed table's bookkeeping. Nothing here depends on how long anything takes."""

import json
import re
import time
from dataclasses import replace

import pytest

from bench.speed import __main__ as command
from bench.speed import race
from bench.speed.case import Case, Leg, Load, Peer
from bench.speed.ceilings import Ceilings
from bench.speed.data import real
from bench.speed.results import Results
from bench.speed.table import verdict
from pcabench.measure.typed_json import read_record, save_record


@pytest.fixture
def speed(monkeypatch, tmp_path):
    """Runs the command on cases whose answers are their own errors, and whose peer logs calls."""
    calls = []

    def theirs(options):
        calls.append(options)
        time.sleep(0.001)
        return options.get("error", 1.0)

    def case(name, our_error):
        peer = Peer("rival", [[{"error": 1e-1}, {"error": 1e-2}, {"error": 5e-4}]], theirs)
        leg = Leg(lambda: our_error, [peer], float, lambda _: Load(flops=1, bytes=2))
        return Case(name, "Made up", lambda: [leg], threads=1, rounds=2)

    absent = Case("absent", "Real", lambda: real("no such file"))
    cases = [case("good", 1e-7), case("rough", 2e-3), absent]
    monkeypatch.setattr(command, "measure_ceilings", lambda: Ceilings(1e9, 1e9, 1e9))
    monkeypatch.setattr(command, "_LIBRARIES", ("numpy",))
    monkeypatch.setattr(race, "_SHORTEST_SAMPLE", 1e-9)
    monkeypatch.setattr(race, "_SET_UP_SECONDS", 600)

    def run(*arguments, made_up=True):
        calls.clear()
        with monkeypatch.context() as patch:
            if made_up:
                patch.setattr(command, "all_cases", lambda: cases)
            command.main([*arguments, "--out", str(run.path)])
        return read_record(Results, run.path).cases

    run.path, run.calls, run.cases = tmp_path / "speed.json", calls, cases
    return run


def test_a_peer_counts_only_at_settings_that_meet_the_target(speed, capsys):
    outcome = speed("good")["good"]
    assert [entry.options for entry in outcome.winners] == [{"error": 5e-4}]
    assert (outcome.our_error, outcome.their_error, outcome.ceiling) == (1e-7, 5e-4, "memory")
    assert "rival, error=0.0005, 1 thread" in capsys.readouterr().out


def test_cases_are_merged_and_tuning_is_remembered(speed):
    first = speed("good")["good"]
    assert speed("r*", "absent") == {
        "good": first,
        "rough": read_record(Results, speed.path).cases["rough"],
    }
    speed("good")
    assert all(options == {"error": 5e-4} for options in speed.calls)
    speed("good", "--retune")
    assert {"error": 1e-1} in speed.calls
    speed("--show")
    assert not speed.calls


def test_verdicts(speed):
    outcomes, case = speed("good", "rough"), replace(speed.cases[0], target=2)
    assert verdict(case, outcomes["rough"]) == "missed on quality"
    for theirs, expected in [((2, 3), "met"), ((1, 2.1), "within noise"), ((1, 1.9), "missed")]:
        assert verdict(case, replace(outcomes["good"], ours=(1, 1), theirs=theirs)) == expected


def test_the_table_takes_each_case_from_the_environment_with_the_best_peer(
    speed, monkeypatch, tmp_path, capsys
):
    monkeypatch.setattr(command, "_FOLDER", tmp_path)
    monkeypatch.setattr(command, "all_cases", lambda: speed.cases)
    command.main(["good", "rough"])
    (path,) = tmp_path.iterdir()
    results = read_record(Results, path)
    other = path.with_name(path.name.partition("-sklearn-")[0] + "-sklearn-0.1.json")
    for file, good, rough in [(path, 2, 7), (other, 3, 5)]:
        cases = {
            name: replace(results.cases[name], ours=(1,), theirs=(seconds,))
            for name, seconds in [("good", good), ("rough", rough)]
        }
        save_record(replace(results, cases=cases), file)
    capsys.readouterr()
    command.main(["--show"])
    assert re.findall(r"(\S+)x \(", capsys.readouterr().out) == ["2.00", "5.00"]


def test_another_machine_s_file_and_an_unknown_case_are_refused(speed):
    speed("good")
    stored = json.loads(speed.path.read_text())
    stored["machine"]["cpu"] = "another"
    speed.path.write_text(text := json.dumps(stored))
    for name in ("good", "no-such-case"):
        with pytest.raises(SystemExit, match="2"):
            speed(name)
    assert speed.path.read_text() == text


def test_a_real_case_runs_against_the_real_peers(speed):
    outcome = speed("pca-tiny", made_up=False)["pca-tiny"]
    assert outcome.our_error < 1e-6
    assert outcome.their_error < 1e-3


def test_case_names_are_distinct():
    names = [case.name for case in command.all_cases()]
    assert len(set(names)) == len(names) > 20
