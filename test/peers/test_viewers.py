"""What other programs make of our reports, graphs and models: headless Chromium, Graphviz and Netron."""

import json
import re
import shutil
import subprocess
from html import unescape
from pathlib import Path

import netron
import pytest
from support import ROOT, SEGNET
from tflite_files import Model

MARKUP = '</i><img src=x onerror="document.title=1">&amp;\\'


@pytest.fixture
def page_after_loading(tmp_path):
    def load(url):
        flags = ["--headless", "--no-sandbox", "--disable-gpu", f"--user-data-dir={tmp_path / 'profile'}"]
        flags += ["--host-resolver-rules=MAP * ~NOTFOUND", "--no-proxy-server"]
        command = [shutil.which("chromium"), *flags, "--dump-dom", url]
        return subprocess.run(command, capture_output=True, text=True, check=True, timeout=180).stdout

    return load


@pytest.fixture
def long_model(tmp_path):
    """1,000 operators, of which XNNPACK refuses every hundredth, with markup for names."""
    model = Model()
    x = model.main.input("float32", [4])
    for index in range(1000):
        y = model.main.tensor("float32", [4])
        model.main.flat.tensors[y].name = f"{MARKUP}{index}"
        model.main.node("SIGN" if index % 100 == 0 else "NEG", [x], [y])
        x = y
    model.main.flat.outputs = [x]
    (path := tmp_path / "long.tflite").write_bytes(model.to_bytes())
    return path


def test_report_draws_every_operator_and_keeps_names_as_text(opfit, tmp_path, long_model, page_after_loading):
    report = tmp_path / "report.html"
    opfit("convert", long_model, tmp_path / "out.circle", "--target", "xnnpack", "--verify", "--report", report)
    page = page_after_loading(report.as_uri())
    assert re.search(r"<body>\s*<h1[^>]*>Converted for xnnpack, with 10 operators on the CPU; outputs match", page)
    assert len(re.findall(r'<i class="backend" title=', page)) == 2 * 990
    assert len(re.findall(r'<i class="host" title=', page)) == 2 * 10
    assert f"SIGN '{MARKUP}100'" in [unescape(cell) for cell in re.findall(r"<td>([^<]*)</td>", page)]
    assert "<title>opfit report</title>" in page


def test_a_large_graph_is_folded_into_blocks(opfit, tmp_path, long_model, page_after_loading):
    opfit("inspect", long_model, "--report", report := tmp_path / "model.html")
    page = page_after_loading(report.as_uri())
    assert 10 < page.count("<details><summary><span>") < 42
    assert [unescape(text) for text in re.findall(r"<g [^>]*><title>([^<]*)<", page)][999] == f"NEG '{MARKUP}999'"
    assert "<img" not in re.sub(r'title="[^"]*"', "", page)


def test_batch_report_is_json(opfit, tmp_path, long_model):
    done = opfit("convert", SEGNET, long_model, "absent", "--out-dir", tmp_path / "out", "--report", "-", status=1)
    assert [model["status"] for model in json.loads(done.stdout)["models"]] == [0, 0, 1]


def test_graphviz_reads_names_as_text(opfit, long_model):
    dot = opfit("inspect", long_model, "--dot").stdout
    svg = subprocess.run(["dot", "-Tsvg"], input=dot, capture_output=True, text=True, check=True).stdout
    assert f"{MARKUP}999" in [unescape(text) for text in re.findall(r">([^<]*)</text>", svg)]


@pytest.mark.parametrize(("name", "format"), [("segnet.circle", "Circle"), ("segnet.tflite", "TensorFlow Lite")])
def test_netron_opens_our_output(opfit, tmp_path, name, format):
    opfit("convert", SEGNET, tmp_path / name)
    sources = shutil.copytree(Path(netron.__file__).parent, tmp_path / "netron")
    (sources / "package.json").write_text('{"type": "module"}')
    command = ["node", ROOT / "test" / "peers" / "netron_open.mjs", sources, tmp_path / name]
    found = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    assert found["format"].startswith(format)
    assert (found["operators"].count("Conv2D"), found["operators"].count("ArgMax")) == (4, 3)
