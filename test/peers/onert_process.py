"""Runs a Circle file on onert."""

import numpy as np
import onert
from isolated import isolated


def infer(path, inputs):
    session = onert.infer.session(str(path)).session  # the wrapper's own infer() cannot take uint8
    for index, array in enumerate(inputs):
        info = session.input_tensorinfo(index)
        if list(info.dims) != list(array.shape):
            info.dims = list(array.shape)
            session.set_input_tensorinfo(index, info)
    session.set_prepare_config(onert.native.libnnfw_api_pybind.prepare_config.ENABLE_INTERNAL_OUTPUT_ALLOC)
    session.prepare()
    for index, array in enumerate(inputs):
        session.set_input(index, array)
    session.run()
    return [np.array(session.get_output(index)) for index in range(session.output_size())]


def run_onert(path, inputs):
    return isolated(infer, path, inputs)
