"""What holds for every command and function that writes."""

import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pcabench
from pcabench.measure.store import read_run, save_run
from tests.cli.invoke import invoke
from tests.disk import contents, full_beyond, killed
from tests.measure import made_up

MAIN = "from pcabench.cli import main; main()"
SWEEP = "sweep in/x.npy --labels in/y.csv -C 1 --components 2"


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("outputs")
    X = np.random.default_rng(0).standard_normal((300, 6)) * [9, 5, 1, 1, 1, 1]
    y = np.where(X[:, 0] > 0, "up", "down")
    texts = [f"went {label} by {number}" for number, label in enumerate(y)]
    for name in ("shards", "encoder", "results"):
        (folder / name).mkdir()
    for name in ("x.npy", "shards/part-0.npy", "shards/part-1.npy"):
        np.save(folder / name, X)
    np.savez(folder / "model.npz", X=X, y=y)
    pd.DataFrame({"label": y}).to_csv(folder / "y.csv", index=False)
    (folder / "shards/labels.txt").write_text("\n".join([*y, *y]))
    pd.DataFrame({"text": texts, "label": y}).to_parquet(folder / "texts.parquet")
    (folder / "words.txt").write_text("up 1 0 2\ndown 0 1 2\nwent 1 1 0\n")
    (folder / "encoder/config.json").write_text("{}")
    pcabench.embed(folder / "texts.parquet", "bow", folder / "bow.npz")
    pcabench.sweep(X, y, C=1.0, components=2).save(folder / "chosen/model.npz")
    save_run(made_up.run(made_up.cell("numpy", 1.0)), folder / "results/results.json")
    return folder


@pytest.fixture
def here(inputs, tmp_path, monkeypatch):
    """The working folder, with the inputs under in/ and links to some beside it."""
    for name, content in contents(inputs).items():
        (file := tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)
    monkeypatch.chdir(tmp_path)
    Path("soft.npy").symlink_to("in/x.npy")
    Path("hard.csv").hardlink_to("in/y.csv")
    Path("door").symlink_to("in")
    Path("linked").mkdir()
    Path("linked/report.html").hardlink_to("in/y.csv")
    Path("linked/x.npy").symlink_to("../in/x.npy")
    return tmp_path


@pytest.mark.parametrize("overwrite", ["", "--overwrite"])
@pytest.mark.parametrize(
    "command",
    [
        "sweep in/x.npy --csv in/x.npy",
        "sweep in/x.npy --csv new/../in/x.npy",
        "sweep in/x.npy --labels in/y.csv:label --csv hard.csv",
        "sweep in/x.npy --groups in/y.csv --csv door/y.csv",
        "sweep in/x.npy --split in/y.csv --out linked",
        "sweep in/model.npz --out in",
        "sweep in/x.npy --out .",
        "sweep soft.npy --out door",
        "sweep linked/x.npy --out linked",
        "sweep in/shards --out in/shards",
        "sweep in/shards --csv in/shards/labels.txt",
        "sweep in/texts.parquet --using glove:in/words.txt --csv in/words.txt",
        "run in/x.npy --out in",
        "run in/x.npy --labels hard.csv --csv in/y.csv",
        "run in/x.npy --labels in/y.csv --out linked",
        "transform in/chosen in/x.npy --out soft.npy",
        "transform in/chosen soft.npy --out in/x.npy",
        "transform in/chosen in/x.npy --predictions in/chosen/model.npz",
        "transform in/chosen in/shards/*.npy --out in/shards/part-1.npy",
        "embed in/texts.parquet --using bow --out in/texts.parquet",
        "embed in/texts.parquet --using in/bow.npz --out in/bow.npz",
        "embed in/texts.parquet --labels in/model.npz:y --using bow --out in/model.npz",
        "alternatives in/x.npy --out in",
        "alternatives in/x.npy --labels in/y.csv --csv in/y.csv",
        "alternatives in/texts.parquet --fine-tune in/encoder:epochs=1 --out in/encoder",
        "alternatives in/texts.parquet --augment insertion:model=in/encoder --out in/encoder",
        "alternatives in/texts.parquet --fine-tune in/encoder --models in",
        "inspect in/x.npy --texts in/y.csv --out in/y.csv",
        "inspect in/texts.parquet --using in/encoder --out in/encoder/config.json",
        "report in/results --out in/results/results.json",
        "report in/results/results.json --csv door/results/results.json",
        "compare HEAD HEAD --data in/x.npy --out in",
    ],
)
def test_an_output_that_is_links_to_or_holds_an_input_is_refused(here, capfd, command, overwrite):
    before = contents(here)
    assert invoke(capfd, *shlex.split(f"{command} {overwrite}")).refused(" input")
    assert contents(here) == before


@pytest.mark.parametrize(
    "call",
    [
        lambda **how: pcabench.run("in/x.npy", out="in", **how),
        lambda **how: pcabench.sweep("in/model.npz", C=1.0).save("door/model.npz", **how),
        lambda **how: pcabench.transform("in/chosen", pcabench.load("in/x.npy"), "soft.npy", **how),
        lambda **how: pcabench.transform(
            "in/chosen", np.load("in/x.npy", mmap_mode="r")[:9], "in/x.npy", **how
        ),
        lambda **how: pcabench.transform(
            "in/chosen", pcabench.load("in/x.npy").take(np.arange(9)), "in/x.npy", **how
        ),
        lambda **how: pcabench.write_report(iter(["in"]), "in/results/results.json", **how),
        lambda **_: pcabench.alternatives("in/texts.parquet", fine_tune="in/encoder", models="in"),
    ],
)
def test_the_functions_refuse_it_too(here, call):
    before = contents(here)
    with pytest.raises(pcabench.InputError, match=" input"):
        call(overwrite=True)
    assert contents(here) == before


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("sweep in/x.npy --out new --csv new/model.npz", "a file of its own"),
        ("sweep in/x.npy --out new --csv new", "a file of its own"),
        ("run in/x.npy --out new/run --csv new", "a file of its own"),
        ("sweep in/x.npy --out hard.csv/new", "hard.csv is not a folder"),
        ("pick --rows 99 --dims 9 --components 2 --save hard.csv/new", "is not a folder"),
    ],
)
def test_a_place_that_cannot_be_written_is_refused_before_any_work(here, capfd, command, cause):
    assert invoke(capfd, *command.split()).refused(cause)
    assert not Path("new").exists()


def test_a_folder_may_be_named_for_a_column_or_for_features(here, capfd):
    for name in ("label", "bow"):
        command = f"sweep in/texts.parquet --labels label --using bow -C 1 --out {name}"
        Path(name).mkdir()
        for file in ("model.npz", "report.html", "notes.txt"):
            Path(name, file).write_text("earlier")
        assert invoke(capfd, *command.split(), "--components", 2, "--overwrite").code == 0
        assert pcabench.load_model(name).predict(["went up"]).tolist() == ["up"]
        assert Path(name, "notes.txt").read_text() == "earlier"


@pytest.mark.parametrize(
    ("command", "size", "name"),
    [
        (f"{SWEEP} --out out --csv out/table.csv", 9000, "out/report.html"),
        ("report in/results --out out/report.html --csv out/table.csv", 9000, "out/report.html"),
        ("transform in/chosen in/x.npy --out out/x.npy --predictions out/y.csv", 3000, "out/x.npy"),
        ("embed in/texts.parquet --using bow --out out/x.parquet", 6000, "out/x.parquet"),
    ],
)
def test_a_full_disk_leaves_the_old_results_and_names_the_file(here, capfd, command, size, name):
    Path("out").mkdir()
    for file in ("model.npz", "sweep.json", "table.csv", "y.csv", Path(name).name):
        Path("out", file).write_text("earlier")
    before = contents(here / "out")
    with full_beyond(size):
        ended = invoke(capfd, *command.split(), "--overwrite")
    assert ended.refused(f"{name} could not be written: File too large.")
    assert contents(here / "out", hidden="embed" not in command) == before  # embed can resume


def test_the_next_transform_clears_what_a_killed_one_left(here, capfd):
    command = ["transform", "in/chosen", "in/x.npy", "--out", here / "out/x.npy"]
    assert killed(MAIN, here / "out", *command, events=("os.rename",))
    assert contents(here / "out", hidden=False) == {} != contents(here / "out")
    assert invoke(capfd, *command).code == 0
    assert list(contents(here / "out")) == ["x.npy"]


def test_a_run_that_is_killed_as_it_overwrites_is_the_old_one_or_resumes(here, capfd):
    out = here / "in/results"
    (out / "report.html").write_text("earlier")
    command = "run --backends numpy --rows 200 --dims 8 --components 2,4 -C 1 --repeats 1"
    command = [*command.split(), "--no-tune", "--no-baseline", "--out", out]
    before = contents(out)
    assert killed(MAIN, out, *command, "--overwrite", step=2, events=("os.rename",))
    assert contents(out, hidden=False) == before
    assert killed(
        MAIN, out / "results.json", *command, "--overwrite", step=3, events=("os.rename",)
    )
    assert list(contents(out, hidden=False)) == ["results.json"]
    assert "1 of 2 configurations were already" in invoke(capfd, *command).err
    assert sorted(contents(out)) == ["report.html", "results.json"]
    assert read_run(out / "results.json").complete
