"""What an application needs of a model: metadata, raw pixels, outputs and bundles. MediaPipe is the judge."""

import io
import json
import zipfile

import mediapipe as mp
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers
from litert_lm_builder import litertlm_builder, litertlm_peek
from mediapipe.tasks.python import BaseOptions, vision
from PIL import Image
from tflite_files import Model, run_litert

LABELS = ["red", "green", "blue", "dark"]
IMAGENET = ["--mean", "123.7,116.3,103.5", "--std", "58.4,57.1,57.4"]
CENTRED = ["--mean", "127.5", "--std", "127.5"]


def backbone(graph, is_planar=False):
    """How much red, green, blue and darkness a centred image has."""
    image = graph.input("float32", [1, 3, 16, 16] if is_planar else [1, 16, 16, 3])
    if is_planar:
        planar, image = image, graph.tensor("float32", [1, 16, 16, 3])
        graph.node("TRANSPOSE", [planar, graph.constant(np.array([0, 2, 3, 1], "i4"))], [image])
    colours = np.array([[2, -1, -1], [-1, 2, -1], [-1, -1, 2], [-1, -1, -1]], "f4")
    weights = np.broadcast_to(colours[:, None, None] / 9, (4, 3, 3, 3)).copy()
    maps, means = graph.tensor("float32", [1, 16, 16, 4]), graph.tensor("float32", [1, 4])
    operands = [image, graph.constant(weights), graph.constant(np.zeros(4, "f4"))]
    graph.node("CONV_2D", operands, [maps], "Conv2DOptions", stride_w=1, stride_h=1)
    graph.node("MEAN", [maps, graph.constant(np.array([1, 2], "i4"))], [means], "ReducerOptions")
    return means


def classifier(is_planar=False, gives_logits=False):
    model = Model()
    logits = backbone(model.main, is_planar)
    model.main.node("SOFTMAX", [logits], [model.main.output("float32", [1, 4])], "SoftmaxOptions", beta=1.0)
    if gives_logits:
        model.main.flat.outputs.append(logits)
        signature = schema.SignatureDefT(signatureKey="serving_default", inputs=[schema.TensorMapT("image", 0)])
        signature.outputs = [
            schema.TensorMapT(*port) for port in zip(("scores", "logits"), model.main.flat.outputs, strict=True)
        ]
        model.flat.signatureDefs = [signature]
    return model.to_bytes()


def detector():
    model = Model()
    graph = model.main
    means, scores, rows = backbone(graph), graph.tensor("float32", [1, 4]), graph.tensor("float32", [1, 1, 4])
    graph.node("SOFTMAX", [means], [scores], "SoftmaxOptions", beta=1.0)
    graph.node("RESHAPE", [scores, graph.constant(np.array([1, 1, 4], "i4"))], [rows])
    options = {"max_detections": 2, "max_classes_per_detection": 1, "num_classes": 4, "nms_iou_threshold": 0.5}
    options |= {"nms_score_threshold": 0.1, "y_scale": 10.0, "x_scale": 10.0, "h_scale": 5.0, "w_scale": 5.0}
    inputs = [graph.constant(np.zeros((1, 1, 4), "f4")), rows, graph.constant(np.array([[0.5, 0.5, 0.5, 0.25]], "f4"))]
    outputs = [graph.output("float32", shape) for shape in ([1, 2, 4], [1, 2], [1, 2], [1])]
    graph.node("TFLite_Detection_PostProcess", inputs, outputs, custom_options=flexbuffers.Dumps(options))
    return model.to_bytes()


def photo(label, seed=0):
    level = np.append(np.eye(3), [[0, 0, 0]], 0)[label] * 150 + 50
    return (level + np.random.default_rng(seed).integers(-45, 45, (16, 16, 3))).astype("u1")


def as_image(pixels):
    return mp.Image(mp.ImageFormat.SRGB, pixels)


def classify(path, pixels):
    with vision.ImageClassifier.create_from_options(vision.ImageClassifierOptions(BaseOptions(str(path)))) as task:
        return task.classify(as_image(pixels)).classifications[0].categories


@pytest.fixture
def work(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "photos").mkdir()
    for i in range(20):
        Image.fromarray(photo(i % 4, i)).save(f"photos/{i}.png")
    (tmp_path / "labels.txt").write_bytes(("\ufeff" + "\r\n".join(LABELS) + "\r\n\r\n").encode())  # as Notepad saves it
    (tmp_path / "in.tflite").write_bytes(classifier())
    return tmp_path


QUANTISED = ["--quantize", "int8", "--calibration", "photos", "--input-type", "uint8", "--output-type", "uint8"]


@pytest.mark.parametrize("types", [[], ["--input-type", "uint8"], QUANTISED], ids=["float", "bytes", "int8"])
@pytest.mark.parametrize("scaling", [CENTRED, IMAGENET, [*IMAGENET, "--bgr"], [*CENTRED, "--fold-preprocessing"]])
@pytest.mark.parametrize("is_planar", [False, True])
def test_mediapipe_gives_the_originals_answers(opfit, work, types, scaling, is_planar):
    (work / "in.tflite").write_bytes(classifier(is_planar))
    layout = ["--channels-last"] if is_planar else []
    opfit("convert", "in.tflite", "out.tflite", "--labels", "labels.txt", "--verify", *scaling, *types, *layout)
    mean, std = (np.array(scaling[i].split(","), "f4") for i in (1, 3))
    for label in range(4):
        pixels = photo(label, 99)
        x = ((pixels[..., ::-1] if "--bgr" in scaling else pixels)[None] - mean) / std
        (expected,) = run_litert(classifier(is_planar), [x.transpose(0, 3, 1, 2).copy() if is_planar else x])[0]
        top = classify("out.tflite", pixels)[0]
        assert top.category_name == LABELS[expected.argmax()]
        assert top.score == pytest.approx(expected.max(), abs=0.02)


def test_metadata_follows_later_conversions(opfit, work):
    opfit("convert", "in.tflite", "described.tflite", "--labels", "labels.txt", *CENTRED)
    opfit("convert", "described.tflite", "out.tflite", *QUANTISED)
    assert classify("out.tflite", photo(2))[0].category_name == "blue"
    facts = json.loads(opfit("inspect", "out.tflite", "--json").stdout)
    assert facts["described"]["inputs"][0].items() >= {"mean": [127.5], "min": [0], "max": [255]}.items()
    assert facts["subgraphs"][0]["inputs"][0]["quantization"]["scales"] == pytest.approx([1 / 127.5])
    assert opfit("run", "out.tflite", "--input", "photos/1.png").stdout.splitlines()[2].endswith("green (1)")

    opfit("convert", "described.tflite", "cut.tflite", "--until", "t0_1", "--until", "t0_6")
    described = json.loads(opfit("inspect", "cut.tflite", "--json").stdout)["described"]
    assert described["inputs"][0]["std"] == [127.5]
    assert [port.get("files") for port in described["outputs"]] == [None, ["labels.txt"]]


@pytest.mark.parametrize(
    ("flags", "status", "cause"),
    [
        (["--metadata"], 1, "give --mean and --std"),
        (["--labels", "few.txt", *CENTRED], 1, "'few.txt' has 2 labels"),
        (["--metadata", "--strip", *CENTRED], 2, "--strip"),
        (["--fold-preprocessing"], 2, "needs --mean or --std"),
        (["--rename-output", "nothing=y"], 1, "there is no output 'nothing'"),
    ],
)
def test_what_cannot_be_described_is_refused(opfit, work, flags, status, cause):
    (work / "few.txt").write_text("a\nb\n")
    assert cause in opfit("convert", "in.tflite", "out.tflite", *flags, status=status).stderr
    assert not (work / "out.tflite").exists()


def test_bytes_cannot_take_a_scale_for_each_channel(opfit, work):
    opfit("convert", "in.tflite", "described.tflite", "--metadata", "--mean", "99,99,99", "--std", "60")
    means = np.array([[99, 99, 99], [99, 98, 97]], "f4")
    (work / "described.tflite").write_bytes((work / "described.tflite").read_bytes().replace(*map(bytes, means)))
    assert "--fold-preprocessing" in opfit("convert", "described.tflite", "out.tflite", *QUANTISED, status=1).stderr


@pytest.mark.parametrize("flags", [[], ["--output-order", "2,0,3,1"], QUANTISED[:-2]])
def test_mediapipe_detects(opfit, work, flags):
    (work / "in.tflite").write_bytes(detector())
    opfit("convert", "in.tflite", "out.tflite", "--labels", "labels.txt", *CENTRED, *flags)
    options = vision.ObjectDetectorOptions(BaseOptions("out.tflite"), score_threshold=0.3)
    with vision.ObjectDetector.create_from_options(options) as task:
        (found,) = task.detect(as_image(photo(1))).detections
    box = found.bounding_box
    assert (found.categories[0].category_name, box.origin_x, box.origin_y, box.width, box.height) == (
        "green",
        6,
        4,
        4,
        8,
    )


def test_outputs_are_renamed_and_reordered(opfit, work):
    (work / "in.tflite").write_bytes(classifier(gives_logits=True))
    flags = ["--rename-output", "scores=probabilities", "--output-order", "logits,probabilities"]
    opfit("convert", "in.tflite", "described.tflite", "--labels", "labels.txt", *CENTRED)
    opfit("convert", "described.tflite", "out.tflite", "--verify", *flags)
    opfit("convert", "in.tflite", "out.onnx", "--verify", *flags)
    opfit("verify", "described.tflite", "out.tflite")
    facts = json.loads(opfit("inspect", "out.tflite", "--json").stdout)
    assert [port["name"] for port in facts["signatures"][0]["outputs"]] == ["logits", "probabilities"]
    assert [port.get("files") for port in facts["described"]["outputs"]] == [None, ["labels.txt"]]
    x = [np.ones((1, 16, 16, 3), "f4")]
    np.testing.assert_array_equal(
        run_litert((work / "out.tflite").read_bytes(), x), run_litert(classifier(gives_logits=True), x)[::-1]
    )


def zipped(parts):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as writer:
        for name, data in parts.items():
            writer.writestr(name, data)
    return archive.getvalue()


def test_a_task_bundle_keeps_its_other_parts(opfit, work):
    inner = zipped({"b.tflite": classifier(), "notes": b"inner"})
    (work / "in.task").write_bytes(b"\0\0" + zipped({"a.tflite": classifier(), "hand.task": inner, "mesh.bin": b"abc"}))
    opfit("convert", "in.task", "out.task", "--quantize", "int8", "--calibration", "photos", *CENTRED, "--verify")
    data = (work / "out.task").read_bytes()
    outer = zipfile.ZipFile(io.BytesIO(data))
    nested = zipfile.ZipFile(io.BytesIO(outer.read("hand.task")))
    assert (outer.namelist(), outer.read("mesh.bin"), nested.read("notes")) == (
        ["a.tflite", "hand.task", "mesh.bin"],
        b"abc",
        b"inner",
    )
    assert outer.read("a.tflite") == nested.read("b.tflite") != classifier()
    assert data.find(outer.read("a.tflite")) % 16 == data.rfind(nested.read("b.tflite")) % 16 == 0

    names = ["in.task/a.tflite", "in.task/hand.task/b.tflite"]
    for command in (["inspect"], ["check"], ["bench", "--runs", "1"], ["verify", "in.task"], ["compare", "in.task"]):
        assert [entry["model"] for entry in json.loads(opfit(*command, "in.task", "--json").stdout)["models"]] == names
    assert opfit("run", "in.task").stdout.count("float32[1,4]") == 2
    opfit("verify", "in.task", "out.task", "--input", "photos", *CENTRED)
    opfit("verify", "in.task", "out.task", "--exact", status=4)
    opfit("convert", names[1], "b.onnx", "--verify")
    assert "Name one" in opfit("convert", "in.task", "one.tflite", status=1).stderr
    opfit("convert", "in.tflite", "new.task", status=2)

    opfit("convert", "in.task", "--out-dir", "batch", "--only", "a.tflite", "--quantize", "float16")
    assert (
        zipfile.ZipFile(io.BytesIO(zipfile.ZipFile("batch/in.task").read("hand.task"))).read("b.tflite") == classifier()
    )
    assert "would be" in opfit("convert", "in.task", "none.task", "--max-flash", "1K", status=3).stderr
    assert not (work / "none.task").exists()


def test_litert_lm_reads_a_quantised_bundle(opfit, work):
    model = Model()
    weights = model.main.constant(np.random.default_rng(0).standard_normal((256, 256), "f4"))
    ports = [model.main.input("float32", [1, 256]), weights, -1], [model.main.output("float32", [1, 256])]
    model.main.node("FULLY_CONNECTED", *ports, "FullyConnectedOptions")
    (work / "lm.tflite").write_bytes(model.to_bytes())
    (work / "words.spiece").write_bytes(b"the tokenizer")
    builder = litertlm_builder.LitertLmFileBuilder()
    builder.add_tflite_model("lm.tflite", litertlm_builder.TfLiteModelType.PREFILL_DECODE)
    builder.add_sentencepiece_tokenizer("words.spiece")
    with open("in.litertlm", "wb") as file:
        builder.build(file)

    opfit("convert", "in.litertlm", "out.litertlm", "--quantize", "int4")
    opfit("convert", "lm.tflite", "alone.tflite", "--quantize", "int4")
    (work / "parts").mkdir()
    litertlm_peek.peek_litertlm_file("out.litertlm", "parts", io.StringIO())
    parts = [path.read_bytes() for path in (work / "parts").iterdir()]
    assert (work / "alone.tflite").read_bytes() in parts
    assert (work / "out.litertlm").read_bytes().find(b"the tokenizer") % 16384 == 0
    assert b"the tokenizer" in parts

    (work / "cut.litertlm").write_bytes((work / "in.litertlm").read_bytes()[:20000])
    assert "truncated" in opfit("inspect", "cut.litertlm", status=1).stderr
