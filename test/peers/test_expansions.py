"""TensorFlow's and MediaPipe's operators that are written in builtins. LiteRT runs them, and NumPy is the reference."""

import numpy as np
import pytest
from flatbuffers import flexbuffers
from support import assert_close
from tflite_files import Model, run_litert

RNG = np.random.default_rng(31)


def floats(*shape):
    return RNG.standard_normal(shape).astype("f4")


def ints(*values):
    return np.array(values, "i4")


def i32(value):
    return np.array(value, "i4")


def f32(value):
    return np.array(value, "f4")


class Stored:
    """An input that is a constant."""

    def __init__(self, array):
        self.array = array


def field(number, payload):
    return bytes([number << 3 | 2, len(payload)]) + payload


def attribute(value):
    if isinstance(value, list):
        is_real = isinstance(value[0], float)
        return field(1, field(4, f32(value).tobytes()) if is_real else field(3, bytes(value)))
    if isinstance(value, str):
        return field(2, value.encode())
    if isinstance(value, float):
        return bytes([4 << 3 | 5]) + f32(value).tobytes()
    return bytes([(5 if isinstance(value, bool) else 3) << 3, value])


class Bytes(str):
    """A FlexBuffer string that is not UTF-8."""

    def encode(self, _):
        return str.encode(self, "latin-1")


def flex_options(op, attributes):
    node_def = b"".join(
        field(5, field(1, key.encode()) + field(2, attribute(value))) for key, value in attributes.items()
    )
    return flexbuffers.Dumps([op, Bytes(node_def.decode("latin-1"))])


def one_node(path, name, inputs, expected, options, version=1, open_outputs=False):
    model = Model()
    graph = model.main
    read = [graph.constant(x.array) if isinstance(x, Stored) else graph.input(x.dtype, x.shape) for x in inputs]
    written = [graph.output(y.dtype, [-1, *y.shape[1:]] if open_outputs and y.ndim else y.shape) for y in expected]
    graph.node(name, read, written, custom_options=options, version=version)
    path.write_bytes(model.to_bytes())
    return [x for x in inputs if not isinstance(x, Stored)]


def check(opfit, folder, name, inputs, expected, options, *flags, **form):
    expected = [np.asarray(y) for y in expected]
    fed = one_node(folder / "in.tflite", name, inputs, expected, options, **form)
    np.savez(folder / "x.npz", *fed)
    done = opfit(
        "convert", folder / "in.tflite", folder / "out.tflite", "--verify", "--input", folder / "x.npz", *flags
    )
    assert done.stderr == ""
    assert "was not checked" in done.stdout
    assert_close(run_litert((folder / "out.tflite").read_bytes(), fed), expected, 1e-5, name)


def scattered(start, places, updates, how):
    result = start.copy()
    how.at(result, places, updates)
    return result


def transposed_convolution(x, weights, size, stride):
    """With SAME padding."""
    axes = x.ndim - 2
    full = np.zeros(
        [1, *[(n - 1) * stride + k for n, k in zip(x.shape[1:-1], weights.shape, strict=False)], weights.shape[-2]],
        "f4",
    )
    for place in np.ndindex(*x.shape[1:-1]):
        window = [slice(p * stride, p * stride + k) for p, k in zip(place, weights.shape, strict=False)]
        full[(0, *window)] += weights @ x[(0, *place)]
    crop = (full.shape[1] - size) // 2
    return full[(slice(None), *[slice(crop, crop + size)] * axes)]


X, IMAGE, WAVE = floats(3, 4), floats(1, 4, 4, 4), floats(2, 8)
ROWS, SCALE, VARIANCE = ints(2, 0, 2), floats(4), np.abs(floats(4))
W2, W3, VOLUME = floats(3, 3, 2, 4), floats(3, 3, 3, 2, 4), floats(1, 2, 2, 2, 4)
BIG = np.finfo("f4").max
ODD = f32([0, np.inf, np.nan, -2])
BLOCKS = IMAGE.reshape(1, 2, 2, 2, 2, 4)
SAME = {"padding": "SAME"}

# The operator, its inputs, its outputs and its attributes.
CASES = [
    ("Identity", [X], [X], {}),
    ("StopGradient", [ROWS], [ROWS], {}),
    ("IdentityN", [X, ROWS], [X, ROWS], {}),
    ("Shape", [X], [np.array([3, 4])], {}),
    ("ShapeN", [X, ROWS], [ints(3, 4), ints(3)], {}),
    ("Size", [X], [i32(12)], {}),
    ("Rank", [X], [i32(2)], {}),
    ("Fill", [Stored(ints(2, 3)), f32(1.5)], [np.full((2, 3), 1.5, "f4")], {}),
    ("OnesLike", [X], [np.ones_like(X)], {}),
    ("ZerosLike", [X], [np.zeros_like(X)], {}),
    ("BroadcastArgs", [ints(3, 1), ints(4)], [ints(3, 4)], {}),
    ("Squeeze", [X[None, :, None]], [X[None]], {"squeeze_dims": [2]}),
    ("Squeeze", [X[None, :, None]], [X], {}),
    ("Unpack", [X], list(X.T), {"axis": 1}),
    ("Bitcast", [X], [X.view("i4")], {}),
    ("Concat", [Stored(i32(1)), X, X], [np.hstack([X, X])], {}),
    ("Gather", [X, ROWS], [X[ROWS]], {}),
    ("Select", [np.array([True, False, True]), X, -X], [X * f32([[1], [-1], [1]])], {}),
    ("OneHot", [ROWS, Stored(i32(3)), f32(5), f32(1)], [np.eye(3, dtype="f4")[ROWS].T * 4 + 1], {"axis": 0}),
    ("TopKV2", [X, Stored(i32(2))], [-np.sort(-X)[:, :2], np.argsort(-X)[:, :2].astype("i4")], {}),
    ("ScatterNd", [ROWS[:, None], X, Stored(ints(3, 4))], [scattered(0 * X, ROWS, X, np.add)], {}),
    ("TensorScatterUpdate", [X, ints(1)[None], X[:1]], [X[[0, 0, 2]]], {}),
    ("TensorScatterAdd", [X, ROWS[:, None], X], [scattered(X, ROWS, X, np.add)], {}),
    ("TensorScatterSub", [X, ROWS[:, None], X], [scattered(X, ROWS, X, np.subtract)], {}),
    ("TensorScatterMax", [X, ROWS[:, None], X], [scattered(X, ROWS, X, np.maximum)], {}),
    ("TensorScatterMin", [X, ROWS[:, None], X], [scattered(X, ROWS, X, np.minimum)], {}),
    ("SparseToDense", [ints(2, 0), Stored(ints(3)), f32([7, 8]), f32(1)], [f32([8, 1, 7])], {}),
    ("SegmentSum", [X, Stored(ints(0, 0, 1))], [np.stack([X[0] + X[1], X[2]])], {}),
    ("UnsortedSegmentSum", [X, ints(1, -1, 1), Stored(i32(2))], [np.stack([0 * X[0], X[0] + X[2]])], {}),
    ("UnsortedSegmentProd", [X, ROWS, Stored(i32(3))], [scattered(0 * X + 1, ROWS, X, np.multiply)], {}),
    ("UnsortedSegmentMax", [X, ROWS, Stored(i32(3))], [scattered(0 * X - BIG, ROWS, X, np.maximum)], {}),
    ("UnsortedSegmentMin", [X, ROWS, Stored(i32(3))], [scattered(0 * X + BIG, ROWS, X, np.minimum)], {}),
    ("ReverseSequence", [X, ints(4, 1, 2)], [np.stack([X[0, ::-1], X[1], X[2, [1, 0, 2, 3]]])], {"seq_dim": 1}),
    ("MatrixDiag", [X], [np.stack([np.diag(row) for row in X])], {}),
    ("MatrixSetDiag", [X, f32([9, 9, 9])], [np.where(np.eye(3, 4), f32(9), X)], {}),
    ("MatrixBandPart", [X, i32(1), i32(-1)], [np.triu(X, -1)], {}),
    ("ClipByValue", [X, f32(-0.5), f32(0.25)], [np.clip(X, -0.5, 0.25)], {}),
    ("Div", [ints(7, -7), ints(2, 2)], [ints(3, -3)], {}),
    ("TruncateDiv", [f32([7, -7]), f32([2, 2])], [f32([3, -3])], {}),
    ("DivNoNan", [f32([1, 1]), f32([0, 2])], [f32([0, 0.5])], {}),
    ("MulNoNan", [f32([np.inf, 3]), f32([0, 2])], [f32([0, 6])], {}),
    ("IsNan", [ODD], [np.isnan(ODD)], {}),
    ("IsInf", [ODD], [np.isinf(ODD)], {}),
    ("IsFinite", [ODD], [np.isfinite(ODD)], {}),
    ("BitwiseXor", [ROWS, ROWS + 5], [ROWS ^ (ROWS + 5)], {}),
    ("RightShift", [ROWS + 20, ROWS], [(ROWS + 20) >> ROWS], {}),
    ("Einsum", [X, X], [X.T @ X], {"equation": "ab,ac->bc"}),
    ("BatchMatMul", [X, X], [X @ X.T], {"adj_y": True}),
    ("L2Loss", [X], [(X * X).sum() / 2], {}),
    ("Bucketize", [f32([-2, 0, 0.2, 3])], [ints(0, 2, 2, 3)], {"boundaries": [-1.0, 0.0, 0.5]}),
    ("FakeQuantWithMinMaxArgs", [f32([-1, 0.4, 1.6, 9])], [f32([0, 0, 2, 3])], {"min": 0.0, "max": 3.0, "num_bits": 2}),
    (
        "FakeQuantWithMinMaxVars",
        [f32([-5, 0.4, 0.6]), Stored(f32(-1)), Stored(f32(1))],
        [f32([-1, 0, 1])],
        {"num_bits": 2, "narrow_range": True},
    ),
    ("RFFT", [WAVE, Stored(ints(8))], [np.fft.rfft(WAVE).astype("c8")], {}),
    ("RFFT2D", [WAVE, Stored(ints(2, 8))], [np.fft.rfft2(WAVE).astype("c8")], {}),
    ("Real", [X + 2j], [X], {}),
    ("Imag", [X * 1j], [X], {}),
    ("ComplexAbs", [X * 1j], [np.abs(X)], {}),
    ("ResizeNearestNeighbor", [IMAGE, Stored(ints(8, 4))], [IMAGE.repeat(2, 1)], {}),
    ("ResizeBilinear", [IMAGE, Stored(ints(2, 2))], [BLOCKS.mean((2, 4))], {"half_pixel_centers": True}),
    ("SpaceToDepth", [IMAGE], [BLOCKS.transpose(0, 1, 3, 2, 4, 5).reshape(1, 2, 2, 16)], {"block_size": 2}),
    ("DepthToSpace", [IMAGE], [IMAGE.reshape(1, 4, 4, 2, 2).swapaxes(2, 3).reshape(1, 8, 8, 1)], {"block_size": 2}),
    (
        "SpaceToBatchND",
        [IMAGE, Stored(ints(2, 1)), Stored(np.zeros((2, 2), "i4"))],
        [np.concatenate([IMAGE[:, ::2], IMAGE[:, 1::2]])],
        {},
    ),
    (
        "BatchToSpaceND",
        [np.concatenate([IMAGE[:, ::2], IMAGE[:, 1::2]]), Stored(ints(2, 1)), Stored(np.zeros((2, 2), "i4"))],
        [IMAGE],
        {},
    ),
    ("LRN", [IMAGE], [IMAGE / np.sqrt(1 + (IMAGE**2).sum(-1, keepdims=True))], {}),
    (
        "FusedBatchNormV3",
        [IMAGE, *map(Stored, [SCALE, SCALE, SCALE, VARIANCE])],
        [(IMAGE - SCALE) / np.sqrt(VARIANCE + 0.5) * SCALE + SCALE, SCALE, VARIANCE],
        {"is_training": False, "epsilon": 0.5},
    ),
    (
        "Conv2DBackpropInput",
        [Stored(ints(1, 8, 8, 2)), Stored(W2), IMAGE],
        [transposed_convolution(IMAGE, W2, 8, 2)],
        {"strides": [1, 2, 2, 1], **SAME},
    ),
    (
        "Conv3DBackpropInputV2",
        [Stored(ints(1, 3, 3, 3, 2)), Stored(W3), VOLUME],
        [transposed_convolution(VOLUME, W3, 3, 2)],
        {"strides": [1, 2, 2, 2, 1], **SAME},
    ),
]
OPEN_CASES = [
    ("Range", [i32(2), i32(9), i32(3)], [ints(2, 5, 8)], {}),
    ("Where", [X > 0], [np.argwhere(X > 0)], {}),
    ("Unique", [ints(4, 7, 4, 1, 7, 9)], [ints(4, 7, 1, 9), ints(0, 1, 0, 2, 1, 3)], {}),
]


@pytest.mark.parametrize("case", CASES + OPEN_CASES, ids=lambda case: case[0])
def test_tensorflow_operator(opfit, tmp_path, case):
    op, inputs, expected, attributes = case
    is_open = any(case is other for other in OPEN_CASES)
    check(opfit, tmp_path, "Flex" + op, inputs, expected, flex_options(op, attributes), open_outputs=is_open)


def test_an_operator_in_another_form_stays_with_the_reason(opfit, tmp_path):
    options = flex_options("SpaceToDepth", {"block_size": 2, "data_format": "NCHW"})
    one_node(tmp_path / "in.tflite", "FlexSpaceToDepth", [IMAGE], [IMAGE], options)
    assert "its data_format is 'NCHW'" in opfit("convert", tmp_path / "in.tflite", tmp_path / "out.tflite").stderr


def overlap(a, b):
    shared = np.prod(np.maximum(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0))
    return shared / (np.prod(a[2:] - a[:2]) + np.prod(b[2:] - b[:2]) - shared) if shared > 0 else 0


def survivors(boxes, scores, count, most_overlap, least_score, sigma=0):
    scores, kept = {i: score for i, score in enumerate(scores) if score > least_score}, {}
    while scores and len(kept) < count:
        best = max(scores, key=scores.get)
        kept[best] = scores.pop(best)
        for i in list(scores):
            share = overlap(boxes[best], boxes[i])
            scores[i] *= np.exp(-share * share / (2 * sigma)) if sigma else 1
            if scores[i] <= least_score or (not sigma and share > most_overlap):
                del scores[i]
    return kept


def random_boxes(rng, *shape):
    corner = rng.uniform(-0.1, 0.7, (*shape, 2))
    sides = rng.uniform(0.1, 0.6, (*shape, 2)) * (rng.random((*shape, 1)) > 0.1)  # some have no area
    return np.concatenate([corner, corner + sides], -1).astype("f4")


@pytest.mark.parametrize("seed", range(8))
def test_suppression_with_equal_scores(opfit, tmp_path, seed):
    rng = np.random.default_rng(seed)
    boxes, scores = random_boxes(rng, 20), rng.integers(0, 8, 20).astype("f4") / 8
    count, sigma, pads = int(rng.choice([3, 25])), 0.4 * (seed % 2), seed % 4 > 1
    kept = survivors(boxes, scores, count, 0.3, 0.25, sigma)
    padding = [0] * (count - len(kept) if pads else 0)
    limits = [Stored(value) for value in (i32(count), f32(0.3), f32(0.25), f32(sigma))]
    expected = [ints(*kept, *padding), f32([*kept.values(), *padding]), i32(len(kept))]
    options = flex_options("NonMaxSuppressionV5", {"pad_to_max_output_size": pads})
    check(
        opfit, tmp_path, "FlexNonMaxSuppressionV5", [boxes, scores, *limits], expected, options, open_outputs=not pads
    )


@pytest.mark.parametrize("target", [None, "tflite-micro"])
@pytest.mark.parametrize("seed", range(6))
def test_combined_suppression(opfit, tmp_path, seed, target):
    rng = np.random.default_rng(seed)
    images, classes, per_class, total = 1 + seed % 2, 3, int(rng.integers(1, 5)), int(rng.choice([4, 15]))
    boxes = random_boxes(rng, images, 12, classes if seed % 3 == 0 else 1)
    scores = rng.random((images, 12, classes), "f4")
    expected = [np.zeros((images, total, 4), "f4"), *np.zeros((2, images, total), "f4"), np.zeros(images, "i4")]
    for image in range(images):
        found = []
        for label in range(classes):
            own = boxes[image, :, label % boxes.shape[2]]
            found += [
                (score, label, own[i])
                for i, score in survivors(own, scores[image, :, label], per_class, 0.3, 0.4).items()
            ]
        for slot, (score, label, box) in enumerate(sorted(found, key=lambda item: -item[0])[:total]):
            expected[0][image, slot], expected[1][image, slot], expected[2][image, slot] = box.clip(0, 1), score, label
            expected[3][image] += 1
    limits = [Stored(value) for value in (i32(per_class), i32(total), f32(0.3), f32(0.4))]
    op, flags = "CombinedNonMaxSuppression", ["--target", target, "--strict"] if target else []
    check(opfit, tmp_path, "Flex" + op, [boxes, scores, *limits], expected, flex_options(op, {}), *flags)


def turn(angle):
    return np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])


@pytest.mark.parametrize("angle", [0.0, 0.7])
def test_mediapipe_crop(opfit, tmp_path, angle):
    rng = np.random.default_rng(3)
    marks, image = rng.uniform(0, 7, (1, 6, 3)).astype("f4"), rng.random((1, 7, 8, 2), "f4")
    line = marks[0, 1, :2] - marks[0, 0, :2]
    back = turn(np.arctan2(line[1], line[0]) - angle)
    upright = marks[0, 2:, :2] @ back
    sides = np.ptp(upright, axis=0) * [1.5, 2]
    matrix = np.eye(4, dtype="f4")
    matrix[:2, :2], matrix[:2, 3] = back * sides / [5, 4], back @ ((upright.min(0) + upright.max(0) - sides) / 2)
    size = {"output_height": 4, "output_width": 5}
    options = {"left_rotation_idx": 0, "right_rotation_idx": 1, "subset_idxs": [2, 3, 4, 5], **size}
    options |= {"target_rotation_radians": angle, "scale_x": 1.5, "scale_y": 2.0}
    check(opfit, tmp_path, "Landmarks2TransformMatrix", [marks], [matrix[None]], flexbuffers.Dumps(options), version=2)

    moved = marks.copy()
    moved[..., :2] = marks[..., :2] @ matrix[:2, :2].T + matrix[:2, 3]
    check(opfit, tmp_path, "TransformLandmarks", [marks, matrix[None]], [moved], b"", version=2)

    crop = np.zeros((1, 4, 5, 2), "f4")
    for row, column in np.ndindex(4, 5):
        x, y = matrix[:2] @ [column + 0.5, row + 0.5, 0, 1] - 0.5
        if 0 <= x <= 7 and 0 <= y <= 6:
            weights = np.outer(np.maximum(1 - abs(np.arange(7) - y), 0), np.maximum(1 - abs(np.arange(8) - x), 0))
            crop[0, row, column] = np.tensordot(weights, image[0], 2)
    assert 0 < np.count_nonzero(crop) < crop.size
    check(opfit, tmp_path, "TransformTensorBilinear", [image, matrix[None]], [crop], flexbuffers.Dumps(size), version=2)
