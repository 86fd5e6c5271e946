"""Operators that run subgraphs or keep state, each with the few others that it needs to show anything."""

import numpy as np
from flatbuffers import flexbuffers
from tflite_files import Graph

from single_ops import generates


def scaling_graph(case, shape):
    graph = Graph(case.model)
    factor = graph.constant(case.array(shape[-1:], "float32"))
    graph.node("MUL", [graph.input("float32", shape), factor], [graph.output("float32", shape)], "MulOptions")
    return graph.index


@generates("IF")
def if_else(case):
    shape = case.shape(case.between(1, 3))
    branches = {name: scaling_graph(case, shape) for name in ("then_subgraph_index", "else_subgraph_index")}
    inputs = [case.input(case.array([1], "bool")), case.input(case.array(shape, "float32"))]
    case.node(inputs, [case.output("float32", shape=shape)], "IfOptions", **branches)


@generates("STABLEHLO_COMPOSITE")
def composite(case):
    shape = case.shape(case.between(1, 3))
    case.node(
        [case.input(case.array(shape, "float32"))],
        [case.output("float32", shape=shape)],
        "StableHLOCompositeOptions",
        name="test.scale",
        decomposition_subgraph_index=scaling_graph(case, shape),
        composite_attributes=list(flexbuffers.Dumps({})),
    )


@generates("WHILE")
def while_loop(case):
    """Counts up, and either doubles a tensor's length or squares its values each time."""
    shape, grows = case.shape(case.between(1, 3)), case.coin()
    condition, body = Graph(case.model), Graph(case.model)
    count, _ = condition.input("int32", []), condition.input("float32", shape)
    condition.node("LESS", [count, condition.constant(np.int32(3))], [condition.output("bool")])
    count, value = body.input("int32", []), body.input("float32", shape)
    body.node("ADD", [count, body.constant(np.int32(1))], [body.output("int32")], "AddOptions")
    step = ("CONCATENATION", "ConcatenationOptions") if grows else ("MUL", "MulOptions")
    body.node(step[0], [value, value], [body.output("float32", shape)], step[1])
    inputs = [case.input(np.int32(case.between(0, 3))), case.input(case.array(shape, "float32"))]
    outputs = [case.output("int32"), case.output("float32", shape=shape)]
    case.node(inputs, outputs, "WhileOptions", cond_subgraph_index=condition.index, body_subgraph_index=body.index)


@generates("CALL_ONCE", "VAR_HANDLE", "READ_VARIABLE", "ASSIGN_VARIABLE")
def variables(case):
    """Reads a variable's initial value, assigns the input to it or to another, and reads it again."""
    dtype, shape, main = case.pick("float32", "int8", "int32"), case.shape(case.between(1, 3)), case.graph

    def handle(graph, name):
        graph.node("VAR_HANDLE", [], [resource := graph.tensor("resource")], "VarHandleOptions", shared_name=name)
        return resource

    start = Graph(case.model)
    start.node("ASSIGN_VARIABLE", [handle(start, "a"), start.constant(case.array(shape, dtype))], [])
    main.node("CALL_ONCE", [], [], "CallOnceOptions", init_subgraph_index=start.index)
    main.node("READ_VARIABLE", [handle(main, "a")], [case.output(dtype, shape=shape)])
    main.node("ASSIGN_VARIABLE", [handle(main, case.pick("a", "b")), case.input(case.array(shape, dtype))], [])
    main.node("READ_VARIABLE", [handle(main, "a")], [case.output(dtype, shape=shape)])
