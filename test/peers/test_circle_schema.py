"""Our files, parsed by Samsung's and Google's own schemas, hold what the input held."""

import io
import json
import zipfile

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as tflite
from circle_schema import circle
from support import CORPUS, DATA

MODELS = sorted(CORPUS.glob("cases/*/model.tflite")) + sorted(CORPUS.glob("models/*/model.tflite"))
CIRCLES = sorted(CORPUS.glob("circle/*.circle"))

# Circle's names for the same bytes.
SYNONYMS = {"adjointLhs": "adjX", "adjointRhs": "adjY"}


def parse(path):
    data = path.read_bytes()
    schema = {b"TFL3": tflite.ModelT, b"CIR0": circle.Model.ModelT}[data[4:8]]
    return schema.InitFromPackedBuf(data, 0)


def plain(value):
    """Generated objects as dicts and lists. A zero field is left out, so that one that a schema lacks may be zero."""
    if isinstance(value, np.ndarray):
        return value.tobytes() if value.dtype.kind == "f" or value.dtype == np.uint8 else value.tolist()
    if isinstance(value, list):
        return [plain(element) for element in value]
    if hasattr(value, "__dict__"):
        fields = {SYNONYMS.get(name, name): plain(field) for name, field in vars(value).items()}
        return {name: field for name, field in fields.items() if field not in (None, 0)}
    return value


def without_empty(fields):
    """Outside an options table, an empty vector, string or table means the same as an absent one."""
    return {name: field for name, field in fields.items() if field not in (b"", [], {})}


def contents(model):
    """Every field, with buffer and operator code indices replaced by what they refer to."""
    whole = plain(model)
    buffers, codes = whole.pop("buffers"), whole.pop("operatorCodes", [])
    whole.pop("version", None)
    for code in codes:
        narrow = code.pop("deprecatedBuiltinCode", 0)
        code["builtinCode"] = narrow if narrow < 0 else max(narrow, code.get("builtinCode", 0))

    def with_data(fields):
        return without_empty(fields | {"buffer": without_empty(buffers[fields.get("buffer", 0)])})

    for graph in whole["subgraphs"]:
        for tensor in graph["tensors"]:
            tensor["quantization"] = without_empty(tensor.get("quantization", {}))
        graph["tensors"] = [with_data(tensor) for tensor in graph["tensors"]]
        graph["operators"] = [
            without_empty(node) | {"opcodeIndex": without_empty(codes[node.get("opcodeIndex", 0)])}
            for node in graph.get("operators", [])
        ]
    whole["metadata"] = [with_data(entry) for entry in whole.get("metadata", [])]
    for entry in whole["metadata"]:
        if entry["name"] == b"min_runtime_version":  # raised where the source understates it
            del entry["buffer"]
    whole["metadataBuffer"] = [buffers[index] for index in whole.get("metadataBuffer", [])]
    return without_empty(whole)


def assert_same_model(written, source):
    """The one change allowed is a new name for a tensor whose own was empty or taken."""
    got, want = contents(parse(written)), contents(parse(source))
    for got_graph, want_graph in zip(got.pop("subgraphs"), want.pop("subgraphs"), strict=True):
        names = [tensor.get("name") for tensor in want_graph["tensors"]]
        interface = {*want_graph.get("inputs", []), *want_graph.get("outputs", [])}
        for index, (got_tensor, name) in enumerate(zip(got_graph["tensors"], names, strict=True)):
            if got_tensor.get("name") != name:
                assert not name or (names.count(name) > 1 and index not in interface)
                want_graph["tensors"][index]["name"] = got_tensor["name"]
        for key in ("tensors", "operators"):
            for got_item, want_item in zip(got_graph.pop(key), want_graph.pop(key), strict=True):
                assert got_item == want_item
        assert without_empty(got_graph) == without_empty(want_graph)
    assert got == want


def assert_fit_for_samsungs_readers(model):
    assert model.version == 0
    assert all(code.deprecatedBuiltinCode == min(code.builtinCode, 127) for code in model.operatorCodes)
    assert model.buffers[0].data is None
    assert all(model.buffers[entry.buffer].data is not None for entry in model.metadata or [])
    for graph in model.subgraphs:
        names = [tensor.name for tensor in graph.tensors]
        assert all(names) and len(set(names)) == len(names)
        assert all(data is None or len(data) for data in (model.buffers[t.buffer].data for t in graph.tensors))
        pending = {output for node in graph.operators for output in node.outputs}
        for node in graph.operators:
            assert pending.isdisjoint(node.inputs)
            pending.difference_update(node.outputs)


def keeping_custom_operators(path):
    """The flags under which a conversion rewrites nothing."""
    return [f"--keep-custom={code.customCode.decode()}" for code in parse(path).operatorCodes if code.customCode]


def appended_files(path):
    if not zipfile.is_zipfile(path):
        return None
    with zipfile.ZipFile(path) as archive:
        return [(entry.filename, archive.read(entry)) for entry in archive.infolist()]


@pytest.mark.parametrize("source", MODELS, ids=lambda path: path.parent.name)
def test_circle_output_holds_the_tflite_input(opfit, tmp_path, source):
    written = tmp_path / "model.circle"
    opfit("convert", source, written)
    assert written.read_bytes()[4:8] == b"CIR0"
    assert_fit_for_samsungs_readers(parse(written))
    assert appended_files(written) == appended_files(source)
    report = json.loads(opfit("convert", source, written, "--report", "-", *keeping_custom_operators(source)).stdout)
    assert {rewrite["pass"] for rewrite in report["rewrites"]} <= {"avoid-onert-faults", "guard-against-overwrites"}
    if not report["rewrites"]:
        assert_same_model(written, source)


@pytest.mark.parametrize("source", CIRCLES, ids=lambda path: path.stem)
def test_circle_files_round_trip(opfit, tmp_path, source):
    direct, between, back = tmp_path / "direct.circle", tmp_path / "between.tflite", tmp_path / "back.circle"
    flags = keeping_custom_operators(source)
    opfit("convert", source, direct, *flags)
    opfit("convert", source, between, *flags)
    opfit("convert", between, back, *flags)
    for written in (direct, between, back):
        assert_same_model(written, source)
    assert back.read_bytes() == direct.read_bytes()


@pytest.mark.parametrize("how", ["appended", "concatenated", "zip64"])
def test_python_reads_the_label_files(opfit, tmp_path, monkeypatch, how):
    source, written = tmp_path / "model.tflite", tmp_path / "model.circle"
    model = (DATA / "cases" / "mpa_flex" / "model.tflite").read_bytes()
    target = io.BytesIO(b"" if how == "concatenated" else model)
    with monkeypatch.context() as patch:
        if how == "zip64":
            patch.setattr(zipfile, "ZIP64_LIMIT", 100)
        with zipfile.ZipFile(target, "a") as archive:
            archive.writestr("labels.txt", "cat\ndog\n")
            archive.writestr("vocab.txt", "word\n" * 5, zipfile.ZIP_DEFLATED)
    source.write_bytes((model if how == "concatenated" else b"") + target.getvalue())
    opfit("convert", source, written)
    assert appended_files(written) == [("labels.txt", b"cat\ndog\n"), ("vocab.txt", b"word\n" * 5)]
