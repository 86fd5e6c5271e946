"""Runs a model on TFLite Micro's reference kernels."""

import numpy as np
from isolated import isolated
from tflite_micro.python.tflite_micro import runtime


def infer(model, inputs, like, arena):
    interpreter = runtime.Interpreter.from_bytes(model, arena_size=arena)
    for index, array in enumerate(inputs):
        interpreter.set_input(array, index)
    interpreter.invoke()
    return [np.array(interpreter.get_output(index)) for index in range(len(like))]


def run_micro(model, inputs, like, arena=64 << 20):
    """`like` has the outputs' shapes and types."""
    return isolated(infer, model, inputs, like, arena, seconds=120)
