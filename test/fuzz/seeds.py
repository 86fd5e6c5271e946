"""seeds.py FOLDER writes the fuzzers' first inputs, from the tests' own fixtures and generators."""

import io
import sys
import zipfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "peers"))

from ai_edge_litert import schema_py_generated as schema
from onnx.backend.test.case.node import collect_testcases
from operator_cases import generate, supported
from random_graphs import RandomGraph
from support import ROOT

DATA = ROOT / "test" / "data"
LARGEST = 12_000


def models():
    yield from (path.read_bytes() for path in sorted(DATA.rglob("*.tflite")))
    yield from (generate(op, typing, seed).model.to_bytes() for op, typing in supported() for seed in range(2))
    yield from (RandomGraph(seed).model.to_bytes() for seed in range(200))


def onnx_models():
    yield from (path.read_bytes() for path in sorted(DATA.rglob("*.onnx")))
    yield from (case.model.SerializeToString() for case in collect_testcases(None))


def custom_options(model):
    for graph in schema.ModelT.InitFromPackedBuf(model, 0).subgraphs:
        yield from (bytes(node.customOptions) for node in graph.operators if node.customOptions is not None)


def archive(compression, start=b""):
    with zipfile.ZipFile(file := io.BytesIO(start), "a", compression) as labels:
        labels.writestr("labels.txt", "cat\ndog\n" * 8)
        labels.writestr("empty", "")
        labels.comment = b"labels"
    return file.getvalue()


def main(folder):
    small = [model for model in models() if len(model) < LARGEST]
    ways = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
    seeds = {
        "convert": small,
        "model": small + [archive(way, small[0]) for way in ways],
        "onnx": [model for model in onnx_models() if len(model) < LARGEST],
        "options": {options for model in small for options in custom_options(model)},
        "tensors": [path.read_bytes() for path in sorted((DATA / "tensors").glob("*.np[yz]"))],
        "zip": [archive(way, start) for way in ways for start in (b"", bytes(32))],
    }
    for subject, files in seeds.items():
        (folder / subject).mkdir(parents=True, exist_ok=True)
        for number, contents in enumerate(files):
            (folder / subject / f"seed-{number}").write_bytes(contents)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
