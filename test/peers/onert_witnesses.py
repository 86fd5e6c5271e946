"""onert gets some models right that break these rules, by luck of their sizes or data. Here is one for each rule that
it refuses or gets wrong. A key is a rule, or a rule and an operator."""

import numpy as np
from flatbuffers import flexbuffers
from tflite_files import Graph

WITNESSES = {}


def witness(*keys):
    return lambda build: WITNESSES.update(dict.fromkeys(keys, build))


def ints(case, *values):
    return case.constant(np.int32(values))


@witness("not-empty")
def broadcast_to_nothing(case, graph):
    operands = [case.input(case.array([2, 0])), case.input(case.array([2, 1]))]
    graph.node("ADD", operands, [graph.output("float32", [2, 0])], "AddOptions")


@witness("rank-4")
def minimum_of_rank_5(case, graph):
    operands = [case.input(case.array([2] * 5)) for _ in range(2)]
    graph.node("MINIMUM", operands, [graph.output("float32", [2] * 5)])


@witness("constant-parameters")
def pooling_after_a_computed_size(case, graph):
    """The padding is worked out once, for the stored shape."""
    resized, size = graph.tensor("float32", [1, -1, -1, 2]), case.input(np.int32([5, 5]))
    graph.node("RESIZE_BILINEAR", [case.input(case.array([1, 3, 3, 2])), size], [resized], "ResizeBilinearOptions")
    window = {"filter_height": 3, "filter_width": 3, "stride_h": 2, "stride_w": 2}
    graph.node("MAX_POOL_2D", [resized], [graph.output("float32", [1, -1, -1, 2])], "Pool2DOptions", **window)


@witness("int32-parameters BROADCAST_TO")
def wide_shape(case, graph):
    shape = case.constant(np.int64([2, 3]))
    graph.node("BROADCAST_TO", [case.input(case.array([1, 3])), shape], [graph.output("float32", [2, 3])], version=2)


@witness("dynamic-range", "per-tensor FULLY_CONNECTED")
def weights_with_several_scales(case, graph):
    weights = case.constant(case.array([4, 8], "int8"), (np.linspace(0.01, 0.1, 4), 0, 0))
    operands = [case.input(case.array([2, 8])), weights, -1]
    graph.node("FULLY_CONNECTED", operands, [graph.output("float32", [2, 4])], "FullyConnectedOptions")


@witness("one-group")
def two_groups(case, graph):
    operands = [case.input(case.array([1, 4, 4, 4])), case.constant(case.array([2, 1, 1, 2]))]
    result = graph.output("float32", [1, 4, 4, 2])
    graph.node(
        "CONV_2D", [*operands, case.constant(case.array([2]))], [result], "Conv2DOptions", stride_h=1, stride_w=1
    )


@witness("same-scale")
def comparison_across_scales(case, graph):
    left, right = (case.input(case.array([5000], "uint8"), quant) for quant in [(2.5, 100), (0.3, 7)])
    graph.node("MAXIMUM", [left, right], [graph.output("uint8", [5000], (2.5, 100))])


@witness("data-type ARG_MAX", "data-type ARG_MIN")
def negative_int8_values(case, graph):
    operands = [case.input(np.int8([[-1, 1]]), (1.0, 0)), ints(case, 1)]
    graph.node("ARG_MAX", operands, [graph.output("int32", [1])], "ArgMaxOptions", output_type=2)


@witness("data-type RESIZE_BILINEAR")
def int8_half_pixels(case, graph):
    operands = [case.input(case.array([1, 3, 3, 2], "int8"), (0.1, 0)), ints(case, 6, 6)]
    result = graph.output("int8", [1, 6, 6, 2], (0.1, 0))
    graph.node("RESIZE_BILINEAR", operands, [result], "ResizeBilinearOptions", half_pixel_centers=True)


@witness("quantize-types")
def negative_floats(case, graph):
    graph.node("QUANTIZE", [case.input(np.float32([-1, 1]))], [graph.output("int8", [2], (0.1, 0))])


@witness("reduced-axes")
def sum_over_rows(case, graph):
    operands = [case.input(case.array([2, 3, 4, 5])), ints(case, 1)]
    graph.node("SUM", operands, [graph.output("float32", [2, 4, 5])], "ReducerOptions")


@witness("slice-masks")
def new_axis(case, graph):
    operands = [case.input(case.array([3, 4])), ints(case, 0, 1), ints(case, 0, 2), ints(case, 1, 1)]
    graph.node("STRIDED_SLICE", operands, [graph.output("float32", [1, 1, 4])], "StridedSliceOptions", new_axis_mask=1)


@witness("condition-shape")
def condition_for_rows(case, graph):
    operands = [case.input(np.array([True, False])), *(case.input(case.array([2, 2])) for _ in range(2))]
    graph.node("SELECT", operands, [graph.output("float32", [2, 2])])


@witness("one-hot-indices")
def wide_indices(case, graph):
    values = [case.constant(np.float32(value)) for value in (1, 0)]
    operands = [case.input(np.int64([1, 2, 1])), case.constant(np.int32(3)), *values]
    graph.node("ONE_HOT", operands, [graph.output("float32", [3, 3])], "OneHotOptions", axis=-1)


@witness("read-output")
def output_in_a_chain(case, graph):
    chain = [case.input(case.array([64])), *(graph.tensor("float32", [64]) for _ in range(4))]
    for op, x, y in zip(["NEG", "SIN", "ABS", "ABS"], chain, chain[1:], strict=False):
        graph.node(op, [x], [y])
    graph.flat.outputs += [chain[1], chain[-1]]


@witness("operator TFLite_Detection_PostProcess")
def detection_of_two_classes(case, graph):
    options = {"max_detections": 2, "max_classes_per_detection": 1, "num_classes": 2, "nms_score_threshold": 0.0}
    options |= {"nms_iou_threshold": 0.9, **{f"{field}_scale": 5.0 for field in "yxhw"}}
    anchors = case.constant(np.abs(case.array([8, 4])))
    operands = [case.input(case.array([1, 8, 4])), case.input(np.abs(case.array([1, 8, 2]))), anchors]
    outputs = [graph.output("float32", shape) for shape in ([1, 2, 4], [1, 2], [1, 2], [1])]
    graph.node("TFLite_Detection_PostProcess", operands, outputs, custom_options=flexbuffers.Dumps(options))


def count_to(limit, case, graph, start):
    condition, body = Graph(case.model), Graph(case.model)
    condition.node(
        "LESS", [condition.input("int32", []), condition.constant(np.int32(limit))], [condition.output("bool")]
    )
    body.node("ADD", [body.input("int32", []), body.constant(np.int32(1))], [body.output("int32")], "AddOptions")
    subgraphs = {"cond_subgraph_index": condition.index, "body_subgraph_index": body.index}
    graph.node("WHILE", [start], [graph.output("int32")], "WhileOptions", **subgraphs)


@witness("shared-input")
def branch_on_a_tensor_that_others_read(case, graph):
    chain = [case.input(case.array([64])), *(graph.tensor("float32", [64]) for _ in range(3))]
    for op, x, y in zip(["NEG", "SIN", "ABS"], chain, chain[1:], strict=False):
        graph.node(op, [x], [y])
    graph.node("LESS", [chain[-1], case.constant(np.float32(-1))], [below := graph.tensor("bool", [64])])
    graph.node("REDUCE_ANY", [below, ints(case, 0)], [condition := graph.tensor("bool")], "ReducerOptions")
    branch = Graph(case.model)
    branch.node("NEG", [branch.input("float32", [64])], [branch.output("float32", [64])])
    subgraphs = {"then_subgraph_index": branch.index, "else_subgraph_index": branch.index}
    graph.node("IF", [condition, chain[1]], [graph.output("float32", [64])], "IfOptions", **subgraphs)


@witness("empty-loop")
def loops_that_never_run(case, graph):
    for _ in range(4):
        count_to(0, case, graph, case.constant(np.int32(0)))
