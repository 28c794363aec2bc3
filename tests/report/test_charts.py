import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest

from oncourse.errors import InputError
from oncourse.migration import migrated
from oncourse.report import charts, cohort_charts
from oncourse.report.cohort import render_report
from oncourse.report.svg import svg

RESULT = Path(__file__).parents[1] / "fixtures/format-1/cohort/result.json"


@pytest.fixture
def result():
    return migrated(json.loads(RESULT.read_text()))


def elements(figure, tag):
    return ElementTree.fromstring(svg(figure)).findall(f"{{*}}{tag}")


def labelled(text):
    """The text in each place that takes one."""
    figure, axes = charts.panel(600, 100)
    mark = charts.dots(axes, [0], [0], charts.POLICY)
    charts.labels(axes, [0], [0], [text])
    charts.rows(axes, [text])
    charts.scale(axes.xaxis, text)
    charts.heading(axes, text)
    charts.legend(figure, {text: mark})
    return figure


@pytest.mark.parametrize(
    "text", ['</text><script>alert("x")</script> & {{ 1 }}', r"$5 or $\frac", "_hidden", "化学療法 علاج 💊"]
)
def test_users_text_stays_text(text):
    drawing = ElementTree.fromstring(svg(labelled(text)))
    assert {node.tag.partition("}")[2] for node in drawing} == {"path", "text"}
    assert [node.text for node in drawing].count(text) == 5


def test_a_control_character_does_not_break_the_markup():
    assert "ab" in [node.text for node in elements(labelled("a\x01b"), "text")]


def test_the_drawing_grows_to_hold_a_long_label():
    short, long = (ElementTree.fromstring(svg(labelled("字" * size))) for size in (1, 31))
    assert int(long.get("width")) - int(short.get("width")) == pytest.approx(30 * 12, abs=2)


def test_the_forest_plot_puts_each_interval_against_its_scale(result):
    figure = cohort_charts.values(result)
    texts = {node.text: float(node.get("x")) for node in elements(figure, "text")}
    paths = [node for node in elements(figure, "path") if node.get("stroke") == charts.POLICY.lower()]
    ends = np.array(paths[0].get("d")[1:].replace("L", " ").split(), float)[[0, -2]]
    policy = result["value"]["policy"]
    read = 10 + (ends - texts["10"]) / (texts["11"] - texts["10"])
    np.testing.assert_allclose(read, [policy["lower"], policy["upper"]], atol=0.002)


def test_reports_drawn_in_threads_are_the_same_and_change_no_setting(result):
    settings, alone = dict(dict.items(matplotlib.rcParams)), render_report(result)
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(render_report, [result] * 4)) == {alone}
    assert dict(dict.items(matplotlib.rcParams)) == settings
    assert " id=" not in svg(cohort_charts.survival_curves(result))


@pytest.mark.parametrize(("suffix", "start"), [("svg", b"<svg"), ("pdf", b"%PDF"), ("png", b"\x89PNG")])
def test_a_saved_figure_has_the_same_bytes_each_time(tmp_path, suffix, start):
    for name in "ab":
        charts.save(labelled(r"$5 or $\frac"), tmp_path / f"{name}.{suffix}")
    first, second = ((tmp_path / f"{name}.{suffix}").read_bytes() for name in "ab")
    assert first.startswith(start)
    assert first == second


def test_an_unknown_kind_of_file_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"must end in \.svg"):
        charts.save(labelled("a"), tmp_path / "figure.docx")


def test_a_notebook_is_given_an_image(result):
    image, shown = cohort_charts.survival_curves(result)._repr_png_()
    assert image.startswith(b"\x89PNG")
    assert 780 < shown["width"] < 900


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a limit on address space")
def test_a_report_and_a_pdf_are_drawn_in_2_gb_of_address_space_with_no_pyplot_and_no_home(tmp_path):
    script = """
import json, pathlib, resource, sys
resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
from oncourse.report import charts, cohort, cohort_charts
result = cohort.migrated(json.loads(pathlib.Path(sys.argv[1]).read_text()))
charts.save(cohort_charts.values(result), "values.pdf")
print("from the first decision</text>" in cohort.render_report(result), "matplotlib.pyplot" in sys.modules)
"""
    (tmp_path / "file").touch()  # nothing can be made beneath it, even by root
    settings = {"HOME": str(tmp_path / "file/home"), "OMP_NUM_THREADS": "1"}
    printed = subprocess.check_output([sys.executable, "-Bc", script, RESULT], cwd=tmp_path, env=settings)
    assert printed.split() == [b"True", b"False"]
    assert (tmp_path / "values.pdf").read_bytes().startswith(b"%PDF")
