import base64
from dataclasses import replace
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from matplotlib.text import Text

from pcabench.errors import InputError
from pcabench.report import page
from pcabench.report.run import plots
from pcabench.report.run.page import main_chart, report_html
from pcabench.studies.run.summary import comparisons
from tests.measure.made_up import cell, failed, grid, run

HOSTILE = '<script>alert(1)</script>"><img src=x onerror=y> $x^$ {{7*7}} --> \x1b[31m'


class Page(HTMLParser):
    def __init__(self, *runs):
        super().__init__()
        self.tags, self.images, self.text = [], [], ""
        self.feed(report_html(list(runs)))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        links = [value for name, value in attributes if name in ("src", "href")]
        assert all(link.startswith("data:image/svg+xml;base64,") for link in links)
        self.images += [ElementTree.fromstring(base64.b64decode(x.split(",")[1])) for x in links]

    def handle_data(self, data):
        self.text += data


def test_two_machines_stand_on_one_self_contained_page():
    laptop = grid({"numpy": 4.0, "sklearn": 30.0}, cpu="Made-up laptop")
    shown = Page(laptop, grid({"cupy": 1.0, "cuml": 3.0}, cpu="Made-up server"))
    assert shown.tags.count("section") == 1
    assert len(shown.images) == 7
    headings = ["GPU against CPU", "Speed-ups", "Time against components", "Time against rows"]
    headings += ["Stages", "Statuses", "Machines", "Made-up server"]
    places = [
        shown.text.rindex(h) if h.startswith("Made") else shown.text.index(f"\n{h}")
        for h in headings
    ]
    assert places == sorted(places)
    (line,) = (x for x in shown.text.split(").") if "cupy runs at 4.0x" in x)
    assert "Made-up GPU against Made-up laptop, 2 threads (k=64, tuned): cupy runs at 4.0x" in line
    assert "the speed of numpy; cuml runs at 10.0x" in line


def test_different_data_gets_separate_sections_and_no_shared_chart():
    runs = run(cell("numpy", 1.0)), run(cell("numpy", 2.0), fingerprint="beef")
    shown = Page(*runs)
    assert shown.tags.count("section") == 2
    assert "with different data. They cannot share a curve" in shown.text
    with pytest.raises(InputError, match="different data"):
        main_chart(list(runs))


def test_users_text_stays_text():
    hostile = run(
        cell("numpy", 1.0), failed("cuml", "crashed", HOSTILE), name=HOSTILE + "日本語", cpu=HOSTILE
    )
    shown = Page(replace(hostile, notes=(HOSTILE,)), run(cell("sklearn", 2.0)))
    assert "script" not in shown.tags
    assert shown.text.count(HOSTILE[:-5]) >= 5
    assert not [node for image in shown.images for node in image.iter() if "script" in node.tag]


@pytest.mark.parametrize("cells", [(), (failed("numpy", "timeout", "too slow"),)])
def test_a_run_in_which_nothing_finished_still_has_a_page(cells):
    shown = Page(run(*cells))
    assert "there is no winner" in shown.text
    assert not shown.images
    with pytest.raises(InputError, match="nothing to draw"):
        main_chart([run(*cells)])


def test_the_main_chart_draws_each_cell_and_the_front():
    missed = cell("sklearn", 0.5, 0.9, k=64, status="missed_target")
    cells = (
        cell("numpy", 1.0, 0.7),
        cell("numpy", 2.0, 0.8, k=64),
        cell("sklearn", 3.0, 0.7),
        missed,
    )
    with page.style():
        (axes,) = plots.quality_against_time(comparisons([run(*cells)])[0], 1000).axes
    marks = {
        (line.get_marker(), *line.get_xydata()[0].round(6))
        for line in axes.lines
        if line.get_marker() != "None"
    }
    assert marks == {("o", 1, 0.7), ("o", 2, 0.8), ("o", 3, 0.7), ("X", 0.5, 0.9)}
    (front,) = (line for line in axes.lines if line.get_label() == "Pareto front")
    assert front.get_xydata()[:-1].round(6).tolist() == [[1, 0.7], [2, 0.8]]


def test_labels_of_cells_that_lie_together_do_not_overlap():
    cells = [cell("numpy", 1 + n / 50, 0.8, k=k) for n, k in enumerate((64, 100, None))]
    with page.style():
        group = comparisons([run(cell("numpy", 0.1, 0.5), *cells)])[0]
        figure = plots.quality_against_time(group, 1000)
        figure.draw_without_rendering()
    boxes = [Text.get_window_extent(label) for label in figure.axes[0].texts]
    assert [box.count_overlaps(boxes) for box in boxes] == [1] * 4


def test_the_stage_bars_add_up_and_set_transfers_apart():
    measured = cell("cupy", 2.0)
    with page.style():
        (axes,) = plots.stage_breakdown(comparisons([run(measured)])[0], measured).axes
    assert sum(bar.get_width() for bar in axes.patches) == pytest.approx(1.0)
    assert sum(bar.get_width() for bar in axes.patches if bar.get_hatch()) == pytest.approx(0.15)
    assert axes.texts[0].get_text() == "2 s, of which transfer 300 ms"


@pytest.mark.parametrize("seconds", [0.3, 1.7, 8.79])
def test_a_single_cell_gets_an_axis_around_it(seconds):
    [group] = comparisons([run(cell("numpy", seconds))])
    low, high = plots.quality_against_time(group, 1000).axes[0].get_xlim()
    assert 0.5 * seconds < low < 0.995 * seconds < 1.005 * seconds < high < 2 * seconds
