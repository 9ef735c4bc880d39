import json
from dataclasses import fields, replace
from pathlib import Path

import pytest

from pcabench.errors import InputError
from pcabench.measure.store import read_run, read_runs, run_document, save_run
from tests.disk import full_beyond
from tests.measure import made_up

RUN = made_up.run(made_up.cell("numpy", 1.0), made_up.failed("cuml", "timeout", "é\n"))


def test_a_run_comes_back_as_it_was_saved(tmp_path):
    for run in (RUN, replace(RUN, cells=())):
        save_run(run, tmp_path / "a.json")
        assert read_run(tmp_path / "a.json") == run


def test_the_manual_names_every_field():
    manual = (Path(__file__).parents[2] / "docs" / "results.md").read_text()
    cell = RUN.cells[0]
    records = (RUN, RUN.settings, RUN.data, RUN.machine, RUN.backends[0], cell, cell.classifier)
    assert [f.name for r in records for f in fields(r) if f"`{f.name}`" not in manual] == []


def test_a_failed_write_leaves_the_last_file_whole(tmp_path):
    save_run(RUN, tmp_path / "a.json")
    with full_beyond(100), pytest.raises(OSError, match=r"a\.json could not be written"):
        save_run(replace(RUN, cells=()), tmp_path / "a.json")
    assert read_run(tmp_path / "a.json") == RUN
    assert [path.name for path in tmp_path.iterdir()] == ["a.json"]


def edited(tmp_path, change):
    document = json.loads(json.dumps(run_document(RUN)))
    change(document)
    (tmp_path / "a.json").write_text(json.dumps(document))
    return tmp_path / "a.json"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: d.update(format_version=2), "version 2.*Upgrade"),
        (lambda d: d.update(format_version="1"), "damaged"),
        (lambda d: d.update(format="other"), "not a result"),
        (lambda d: d["data"].update(dims=0), "data has a size"),
        (lambda d: d["data"].update(dtype="wide"), "data has a size or a type"),
        (lambda d: d["data"].update(classes=None), "no classes"),
        (lambda d: d["settings"].update(test_rows=-1), "test_rows cannot be '-1'"),
        (lambda d: d["backends"][0].update(device="abacus"), "device cannot be 'abacus'"),
        (lambda d: d.pop("machine"), "machine is missing"),
        (lambda d: d["cells"][0].update(status="fine"), r"cells\[0\].status cannot be 'fine'"),
        (lambda d: d["cells"][0].update(rows="many"), r"cells\[0\].rows"),
        (lambda d: d["cells"][0].update(rows=0), r"cells\[0\].rows cannot be"),
        (lambda d: d["cells"][1].update(backend="who"), r"cells\[1\] has"),
        (lambda d: d["cells"][0].update(pace=float("nan")), "pace cannot be"),
        (lambda d: d["cells"][0].update(samples={}), "times that cannot be"),
        (lambda d: d["cells"][0]["samples"].update(fit=[1.0]), "times that cannot be"),
        (lambda d: d["cells"][0]["samples"].update(fit=[1, 1, -1]), "fit.* cannot be '-1'"),
        (lambda d: d["cells"][0]["samples"].update(fit=[1, 1, 0]), "times that cannot be"),
        (lambda d: d["cells"][0].update(host_peak_bytes=10**30), "host_peak_bytes cannot be"),
        (lambda d: d["cells"][0]["classifier"].update(iterations=10**30), "iterations cannot be"),
        (lambda d: d["cells"][0]["accuracy"].update(low=-1e300), "score that cannot be"),
        (lambda d: d["backends"][1]["facts"].update(gpu_memory="lots"), "gpu_memory of cuml"),
        (lambda d: d["machine"].update(memory_gib=10**400), "memory_gib cannot be"),
        (lambda d: d["cells"][0]["samples"].update(fit=[1, 1, 10**400]), "fit.* cannot be"),
    ],
)
def test_a_damaged_or_future_file_is_refused_with_its_cause(tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        read_run(edited(tmp_path, change))


def test_fields_that_a_later_pcabench_added_are_ignored(tmp_path):
    assert read_run(edited(tmp_path, lambda d: d["cells"][0].update(joules=3))) == RUN


@pytest.mark.parametrize("content", [b"", b"\xff\xfe\x00", b"[" * 10**5], ids=len)
def test_what_is_not_json_is_refused(tmp_path, content):
    (tmp_path / "a.json").write_bytes(content)
    with pytest.raises(InputError, match="not valid JSON"):
        read_runs(tmp_path / "a.json")


def test_a_folder_gives_each_run_once_and_skips_other_files(tmp_path):
    other = replace(RUN, created="2001")
    for name, run in (("a.json", RUN), ("deep/copy.json", RUN), ("deep/b.json", other)):
        save_run(run, tmp_path / name)
    (tmp_path / "list.json").write_text("[1]")
    (tmp_path / "settings.json").write_text("// a comment\n{}")
    (tmp_path / "folder.json").mkdir()
    assert read_runs([tmp_path, str(tmp_path / "a.json")]) == [RUN, other]


def test_a_cut_off_result_in_a_folder_is_not_skipped(tmp_path):
    save_run(RUN, tmp_path / "a.json")
    (tmp_path / "b.json").write_text((tmp_path / "a.json").read_text()[:-50])
    with pytest.raises(InputError, match=r"b\.json is not valid JSON"):
        read_runs(tmp_path)


def test_nothing_to_read_is_an_error(tmp_path):
    for paths, message in (
        (tmp_path, "holds no"),
        (tmp_path / "x", "not there"),
        ([], "No result"),
    ):
        with pytest.raises(InputError, match=message):
            read_runs(paths)
