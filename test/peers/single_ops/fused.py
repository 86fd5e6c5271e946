"""The LSTM, SVDF, the detection post-process and the Fourier transform."""

import numpy as np
from ai_edge_litert.schema_py_generated import ActivationFunctionType as Activation
from flatbuffers import flexbuffers

from single_ops import generates


@generates("RFFT2D")
def rfft2d(case):
    shape = [*case.shape(case.between(0, 2), 3), case.between(1, 10), case.between(1, 70)]
    lengths = [2 ** case.between(0, 4), 2 ** case.between(1, 7)]
    case.node([case.input(case.array(shape)), case.parameter(lengths)], [case.output("complex64")], "Rfft2dOptions")


@generates("TFLite_Detection_PostProcess")
def detection(case):
    count, classes, is_regular = case.between(8, 60), case.between(1, 9), case.coin()
    # LiteRT leaves unused slots unwritten, so these options fill them all. Only regular suppression clears its own.
    options = {
        "max_detections": case.between(1, 30) if is_regular else case.between(1, 4),
        "max_classes_per_detection": 1 if is_regular else case.between(1, classes),
        "num_classes": classes,
        "nms_score_threshold": case.pick(0.0, 0.5, 0.75) if is_regular else 0.0,
        "nms_iou_threshold": case.pick(0.1, 0.3, 0.6),
        **{f"{field}_scale": case.pick(5, 7.5, 10.0) for field in "yxhw"},
        **({"use_regular_nms": True} if is_regular else {}),
        **({"detections_per_class": case.between(1, 5)} if case.coin() else {}),
    }
    boxes = case.rng.integers(0, 256, [1, count, case.pick(4, 6)])
    scores = case.rng.integers(0, 16, [1, count, classes + case.between(0, 1)]) * 16
    anchors = np.hstack([case.rng.integers(0, 40, [count, 2]), case.rng.integers(20, 50, [count, 2])])
    anchors[:, 0] += np.arange(count) % 4 * 70
    anchors[:4, :] = [[0, 0, 9, 9], [0, 255, 9, 9], [255, 0, 9, 9], [255, 255, 9, 9]]

    def operand(add, stored, scale, zero_point, dtype=case.dtype):
        if dtype == "uint8":
            return add(stored.astype("u1"), (scale, zero_point))
        return add(((stored - zero_point) * scale).astype("f4"))

    inputs = [
        operand(case.input, boxes, 0.02, 120),
        operand(case.input, scores, 1 / 256, 0, case.pick("float32", "uint8")),
        operand(case.constant, anchors, 1 / 255, 0),
    ]
    outputs = [case.output("float32") for _ in range(4)]
    case.node(inputs, outputs, custom_options=flexbuffers.Dumps(options))


@generates("SVDF")
def svdf(case, steps=1, state_type="int16"):
    """Several steps are several operators on one state."""
    is_integer, rank = case.dtype == "int8", case.between(1, 3)
    batch, depth, units, memory = case.between(1, 3), case.between(1, 20), case.between(1, 9), case.between(1, 6)

    def weights(shape, dtype):
        stored = np.maximum(case.array(shape, dtype), -127 if dtype == "int8" else -32767)
        scale = None if dtype == "float32" else (case.rng.uniform(0.1, 0.4) / np.iinfo(dtype).max, 0)
        return case.constant(stored // 16 if dtype == "int16" else stored, scale), scale

    features, _ = weights([units * rank, depth], case.weights)
    time, time_quant = weights([units * rank, memory], state_type if is_integer else case.weights)
    state_quant = {"int16": (5e-4, 0), "int8": (0.2, case.between(-20, 20))}[state_type] if is_integer else None
    state = case.graph.tensor(state_type if is_integer else "float32", [batch, units * rank * memory], state_quant)
    case.graph.flat.tensors[state].isVariable = True
    bias_quant = (state_quant[0] * time_quant[0], 0) if is_integer else None
    bias = case.constant(case.array([units], "int32" if is_integer else "float32"), bias_quant)
    input_quant, output_quant = case.quant(), (0.03 if state_type == "int8" else 0.002, -9) if is_integer else None
    bias, is_asymmetric = case.pick(bias, bias, -1), case.coin()
    activation = Activation.RELU if is_integer else case.between(Activation.NONE, Activation.TANH)
    for _ in range(steps):
        case.node(
            [case.input(case.array([batch, depth]), input_quant), features, time, bias, state],
            [case.output(quant=output_quant, shape=[batch, units])],
            "SVDFOptions",
            rank=rank,
            fused_activation_function=activation,
            asymmetric_quantize_inputs=is_asymmetric,
        )


@generates("UNIDIRECTIONAL_SEQUENCE_LSTM")
def lstm(case):
    is_integer = case.dtype == "int8"
    couples, peeps, projects, normalises, time_major = (case.coin() for _ in range(5))
    batch, steps, depth, cells = case.between(1, 3), case.between(1, 6), case.between(1, 20), case.between(4, 20)
    # LiteRT's integer peepholes run over the number of outputs, which is right only if it is the number of cells.
    outputs = case.between(1, 12) if projects and not (is_integer and peeps) else cells
    is_diagonal = not is_integer and outputs == cells and case.between(0, 3) == 0

    def weights(shape, dtype, reach=1.0):
        if dtype == "float32":
            return case.constant(case.array(shape, dtype) * np.float32(reach / 4))
        most = min(np.iinfo(dtype).max, 32767)
        stored = case.rng.integers(-most, most + 1, shape).astype(dtype)
        return case.constant(stored, (reach * case.rng.uniform(0.5, 1) / most, 0))

    def gates(shape, dtype, present=True, reach=1.0, count=4):
        return [weights(shape, dtype, reach) if present and (gate or not couples) else -1 for gate in range(count)]

    def variable(dtype, size, quant):
        tensor = case.graph.tensor(dtype, [batch, size], quant)
        case.graph.flat.tensors[tensor].isVariable = True
        return tensor

    def around_one():
        return (case.rng.uniform(0.004, 0.012), case.between(-20, 20)) if is_integer else None

    bias = "int32" if is_integer else "float32"
    state_quant = around_one()
    inputs = [
        case.input(case.array([steps, batch, depth] if time_major else [batch, steps, depth]), case.quant()),
        *gates([cells, depth], case.weights, reach=case.pick(0.1, 0.4)),
        *(gates([cells], "float32") if is_diagonal else gates([cells, outputs], case.weights, reach=0.3)),
        *gates([cells], "int16" if is_integer else case.weights, peeps, 0.5, count=3),
        *gates([cells], bias),
        weights([outputs, cells], case.weights, 0.5) if projects else -1,
        weights([outputs], bias) if projects and case.coin() else -1,
        variable(case.dtype, outputs, state_quant),
        variable(*(("int16", cells, (2.0 ** -case.between(9, 15), 0)) if is_integer else ("float32", cells, None))),
    ]
    if normalises or case.coin():
        inputs += gates([cells], "int16" if is_integer else "float32", normalises)
    node = case.node(
        inputs,
        [case.output(quant=state_quant)],
        "UnidirectionalSequenceLSTMOptions",
        fused_activation_function=case.pick(Activation.TANH, Activation.TANH, Activation.RELU, Activation.RELU6),
        cell_clip=case.pick(0, 0.7, 10),
        proj_clip=case.pick(0, 0.4),
        time_major=time_major,
        asymmetric_quantize_inputs=case.coin(),
        diagonal_recurrent_tensors=is_diagonal,
    )
    if is_integer:
        node.intermediates = [case.graph.tensor("int16", [0], case.quant("int16")) for _ in range(4)]
        node.intermediates.append(case.graph.tensor("int8", [0], around_one() if projects else state_quant))
