"""Writes TFLite models with LiteRT's own schema, and runs them on LiteRT."""

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType


def camel_case(name):
    first, *rest = name.split("_")
    return first + "".join(word.title() for word in rest)


class Graph:
    """One subgraph. Tensors are their indices; -1 is an omitted input."""

    def __init__(self, model):
        self.model = model
        self.index = len(model.flat.subgraphs)
        self.flat = schema.SubGraphT()
        self.flat.tensors, self.flat.inputs, self.flat.outputs, self.flat.operators = [], [], [], []
        model.flat.subgraphs.append(self.flat)

    def tensor(self, dtype, shape=(), quant=None, data=None):
        """`dtype` is a name such as "int8". `quant` is (scale, zero point) or (scales, zero points, axis)."""
        tensor = schema.TensorT()
        tensor.name = f"t{self.index}_{len(self.flat.tensors)}"
        tensor.type = getattr(schema.TensorType, str(dtype).upper())
        tensor.shape = [1 if size == -1 else int(size) for size in shape]
        tensor.shapeSignature = list(shape) if -1 in list(shape) else None
        if quant is not None:
            tensor.quantization = schema.QuantizationParametersT()
            tensor.quantization.scale = np.atleast_1d(quant[0]).astype("f4")
            tensor.quantization.zeroPoint = np.broadcast_to(quant[1], tensor.quantization.scale.shape).astype("i8")
            tensor.quantization.quantizedDimension = quant[2] if len(quant) > 2 else 0
        if data is not None:
            buffer = schema.BufferT()
            buffer.data = np.frombuffer(data, "u1")
            tensor.buffer = len(self.model.flat.buffers)
            self.model.flat.buffers.append(buffer)
        self.flat.tensors.append(tensor)
        return len(self.flat.tensors) - 1

    def constant(self, array, quant=None):
        array = np.asarray(array)
        return self.tensor(array.dtype, array.shape, quant, array.tobytes())

    def input(self, dtype, shape, quant=None):
        self.flat.inputs.append(self.tensor(dtype, shape, quant))
        return self.flat.inputs[-1]

    def output(self, dtype, shape=(), quant=None):
        self.flat.outputs.append(self.tensor(dtype, shape, quant))
        return self.flat.outputs[-1]

    def node(self, op, inputs, outputs, table=None, *, version=1, custom_options=None, **fields):
        """`op` is a builtin's name, or a custom operator's if there are `custom_options`. `fields` are `table`'s."""
        code = schema.OperatorCodeT()
        code.builtinCode = getattr(schema.BuiltinOperator, op if custom_options is None else "CUSTOM")
        code.deprecatedBuiltinCode, code.version = min(code.builtinCode, 127), version
        node = schema.OperatorT()
        node.opcodeIndex, node.inputs, node.outputs = len(self.model.flat.operatorCodes), list(inputs), list(outputs)
        if custom_options is not None:
            code.customCode, node.customOptions = op, np.frombuffer(bytes(custom_options), "u1")
        if table is not None:
            options = getattr(schema, table + "T")()
            for name, value in fields.items():
                assert hasattr(options, camel_case(name)), f"{table} has no {name}"
                setattr(options, camel_case(name), value)
            if hasattr(schema.BuiltinOptions, table):
                node.builtinOptionsType, node.builtinOptions = getattr(schema.BuiltinOptions, table), options
            else:
                node.builtinOptions2Type, node.builtinOptions2 = getattr(schema.BuiltinOptions2, table), options
        self.model.flat.operatorCodes.append(code)
        self.flat.operators.append(node)
        return node


class Model:
    def __init__(self):
        self.flat = schema.ModelT()
        self.flat.version, self.flat.subgraphs, self.flat.operatorCodes = 3, [], []
        self.flat.buffers = [schema.BufferT()]
        self.main = Graph(self)

    def to_bytes(self):
        builder = flatbuffers.Builder()
        builder.Finish(self.flat.Pack(builder), b"TFL3")
        return bytes(builder.Output())


def loaded_litert(model, inputs, resolver, threads=1):
    """An interpreter for the model's bytes, with the inputs set."""
    interpreter = Interpreter(model_content=model, experimental_op_resolver_type=resolver, num_threads=threads)
    for detail, array in zip(interpreter.get_input_details(), inputs, strict=True):
        if tuple(detail["shape"]) != array.shape:
            interpreter.resize_tensor_input(detail["index"], array.shape, strict=True)
    interpreter.allocate_tensors()
    for detail, array in zip(interpreter.get_input_details(), inputs, strict=True):
        if array.size:
            interpreter.set_tensor(detail["index"], array)
    return interpreter


def run_litert(model, inputs, resolver=OpResolverType.BUILTIN_REF):
    """On the reference kernels, or on the ordinary ones for the few operators that have no reference kernel."""
    try:
        interpreter = loaded_litert(model, inputs, resolver)
    except ValueError:
        interpreter = loaded_litert(model, inputs, OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES)
    interpreter.invoke()
    return [
        interpreter.get_tensor(detail["index"]) if all(detail["shape"]) else np.zeros(detail["shape"], detail["dtype"])
        for detail in interpreter.get_output_details()
    ]


def nodes_outside(interpreter):
    """The interpreter still lists the nodes that a delegate replaced, so this walks back from the outputs."""
    nodes = interpreter._get_ops_details()
    writers = {tensor: node for node in nodes for tensor in node["outputs"]}  # delegates come last, and win
    reached, tensors = {}, [detail["index"] for detail in interpreter.get_output_details()]
    while tensors:
        node = writers.get(tensors.pop())
        if node is not None and node["index"] not in reached:
            reached[node["index"]] = node["op_name"]
            tensors += list(node["inputs"])
    return {index for index, name in reached.items() if name != "DELEGATE"}
