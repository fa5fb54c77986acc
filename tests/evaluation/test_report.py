import base64
import json
import sys
from dataclasses import replace
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest

import gpuforest
from gpuforest.cli import main
from gpuforest.cli.data_options import short_names
from gpuforest.core.schemes import LFW10
from gpuforest.evaluation import evaluate
from gpuforest.evaluation.report import write_report
from tests.evaluation.fake_model import FakeModel


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.sources, self.text = set(), [], []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text.append(data.strip())

    def chart_texts(self):
        charts = [base64.b64decode(source.split(",")[1]) for source in self.sources if "svg+xml" in source]
        return [[text.strip() for text in ElementTree.fromstring(chart).itertext()] for chart in charts]


@pytest.mark.skipif(sys.platform == "win32", reason="Windows forbids such file names")
def test_names_stay_text_and_the_page_needs_no_other_file(dataset, tmp_path):
    name = '_"><script>$x^$ & é'
    for row, sample in enumerate(dataset.samples):
        dataset.samples[row] = replace(sample, image=sample.image.rename(tmp_path / f"{name}{row}.jpg"))
    result = evaluate(FakeModel(dataset, noise=2), dataset)
    page = Page(write_report({name: {name: result}}, tmp_path / "out")[1])
    assert "script" not in page.tags
    assert {name, f"{name}{result.worst_rows[0]}.jpg"} <= set(page.text)
    assert all(source.startswith("data:image/") for source in page.sources)
    assert [name in texts for texts in page.chart_texts()] == [True, True, False]


def test_several_models_share_one_report(dataset, tmp_path, monkeypatch, capsys):
    models = {
        "near": FakeModel(dataset, shift=2),
        "far": FakeModel(dataset, shift=6, has_masks=False),
        "lost": FakeModel(dataset, shift=float("nan")),
        "other": FakeModel(dataset, scheme=LFW10),
    }
    monkeypatch.setitem(vars(gpuforest), "load", lambda name, device: models[name])
    call = [
        "evaluate",
        str(dataset.path),
        "-o",
        str(tmp_path / "out"),
        *(f"--model={name}" for name in models),
    ]
    assert main(call) == 0
    printed = capsys.readouterr().out
    assert "near, far, lost: errors are in % of the outer eye corner distance; other: " in printed
    assert printed.split("\n")[3].split()[:3] == ["far", "15.00", "100.00"]
    near, far, lost, other = json.loads((tmp_path / "out" / "evaluation.json").read_text())
    assert (near["model"], near["faces"], near["figures"]["nme"], far["figures"]["nme"]) == (
        "near",
        14,
        5,
        15,
    )
    assert (lost["figures"]["nme"], lost["figures"]["failures"]) == (None, 100)
    assert (other["unit"], other["figures"]["iou"]) == (None, 100)
    page = Page(tmp_path / "out" / "report.html")
    assert {"15.00", *(f"Worst faces: {name}" for name in models)} <= set(page.text)
    assert {"near", "far"} <= set(page.chart_texts()[0])


def test_a_model_that_cannot_be_scored_does_not_stop_the_others(dataset, monkeypatch, capsys):
    models = {"unfit": FakeModel(dataset, scheme=LFW10, has_masks=False), "fit": FakeModel(dataset)}
    monkeypatch.setitem(vars(gpuforest), "load", lambda name, device: models[name])
    assert main(["evaluate", str(dataset.path), "--model", "unfit", "--model", "fit"]) == 1
    printed = capsys.readouterr()
    assert "\nfit " in printed.out
    assert "no labels that this model predicts" in printed.err
    assert main(["evaluate", str(dataset.path), "--model", "unfit"]) == 2


def test_unusable_data_stops_the_command_before_a_model_loads(dataset, capsys):
    dataset.samples[2].image.unlink()
    assert main(["evaluate", str(dataset.path), "--model", "none"]) == 2
    assert "annotation 3: error" in capsys.readouterr().err


def test_data_sets_of_the_same_name_are_told_apart(tmp_path):
    paths = [tmp_path / "a" / "test.json", tmp_path / "b" / "test.json", tmp_path / "a" / "test.xml"]
    assert list(short_names(paths[:1] * 2)) == ["test"]
    assert list(short_names(paths[:2])) == ["a/test", "b/test"]
    assert list(short_names(paths).values()) == paths
