"""Runs FOLDER/fitted.tflite on TensorFlow Lite 2.14, for each folder named on standard input.

That package needs NumPy 1, so this runs in an environment of its own.
"""

import sys

import numpy as np
from isolated import BackendError, isolated
from tflite_runtime.interpreter import Interpreter, OpResolverType


def infer(folder):
    resolver = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    interpreter = Interpreter(f"{folder}/fitted.tflite", experimental_op_resolver_type=resolver)
    inputs = list(np.load(f"{folder}/in.npz").values())
    for detail, array in zip(interpreter.get_input_details(), inputs, strict=True):
        interpreter.resize_tensor_input(detail["index"], array.shape)
    interpreter.allocate_tensors()
    for detail, array in zip(interpreter.get_input_details(), inputs, strict=True):
        if array.size:
            interpreter.set_tensor(detail["index"], array)
    interpreter.invoke()
    details = interpreter.get_output_details()
    outputs = [
        interpreter.get_tensor(y["index"]) if all(y["shape"]) else np.zeros(y["shape"], y["dtype"]) for y in details
    ]
    np.savez(f"{folder}/out.npz", *outputs)


for line in sys.stdin:
    try:
        isolated(infer, line.strip(), seconds=120)
        print(flush=True)
    except BackendError as error:
        print(str(error)[:300] or "it fails", flush=True)
