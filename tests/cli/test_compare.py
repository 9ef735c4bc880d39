import json

import pytest
from markdown_it import MarkdownIt

from tests.cli.invoke import invoke
from tests.measure import made_up
from tests.studies.stored import cell, saved


@pytest.fixture
def base(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return saved(tmp_path / "base.json", cell(), cell("sklearn")).name


@pytest.mark.parametrize(
    ("sklearn", "code", "verdict", "headline"),
    [
        (cell("sklearn"), 0, "pass", "Nothing got worse (26 same)."),
        (cell("sklearn", 1.5), 1, "worse", "Worse (7 worse, 19 same)."),
        (cell("sklearn", spread=()), 2, "undecided", "Cannot tell (8 undecided, 18 same)."),
    ],
)
def test_every_form_gives_the_verdict(capfd, tmp_path, base, sklearn, code, verdict, headline):
    head = saved(tmp_path / "head.json", cell(), sklearn)
    table, markdown, document = (
        invoke(capfd, "compare", base, head, *form) for form in ([], ["--markdown"], ["--json"])
    )
    assert (table.code, markdown.code, document.code) == (code, code, code)
    assert table.out.splitlines()[-1] == headline
    assert markdown.out.splitlines()[0] == f"### pcabench: {headline}"
    assert json.loads(document.out)["verdict"] == verdict
    assert ("--processes 5" in table.err) == (code == 2)


def test_the_table_shows_the_figures(capfd, tmp_path, base):
    head = saved(tmp_path / "head.json", cell(seconds=1.5, accuracy=0.78), cell("sklearn"))
    lines = [
        " ".join(line.split()) for line in invoke(capfd, "compare", base, head).out.split("\n")
    ]
    assert "numpy, 1,000 rows, pca 16 accuracy 0.8000 0.7800 -2.00 points worse" in lines
    assert any(
        line.startswith("numpy, 1,000 rows, pca 16 fit 396 ms 594 ms +50.0% ") for line in lines
    )


def test_a_backends_last_words_stay_text(capfd, tmp_path, base):
    words = "a | b <img src=x> [link](x) **bold** `code` @someone \x1b[2J"
    head = saved(tmp_path / "head.json", cell(), made_up.failed("sklearn", "crashed", words))
    assert "\x1b" not in invoke(capfd, "compare", base, head).out
    text = invoke(capfd, "compare", base, head, "--markdown").out
    page = MarkdownIt("commonmark").enable("table").render(text)
    assert "a | b &lt;img src=x&gt; [link](x) **bold** `code`" in page
    assert "@someone" not in page
    assert page.count("<table>") == 2


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["nowhere.json"], "neither a file, a folder nor a git revision"),
        ([""], "neither a file"),
        (["empty"], "holds no result"),
        (["notes.txt"], "not valid JSON"),
        (["checkout"], "base.json is taken for stored results"),
        (["head.json", "--rows", "5"], "rows applies to measuring"),
        (["head.json", "--slower", "0"], "above 0"),
        (["head.json", "--json", "--markdown"], "not both"),
    ],
)
def test_bad_use_is_refused(capfd, tmp_path, base, arguments, cause):
    saved(tmp_path / "head.json", cell())
    (tmp_path / "empty").mkdir()
    (tmp_path / "notes.txt").write_text("words")
    (tmp_path / "checkout" / "pcabench").mkdir(parents=True)
    (tmp_path / "checkout" / "pcabench" / "__init__.py").touch()
    assert invoke(capfd, "compare", base, *arguments).refused(cause)
