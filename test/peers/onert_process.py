"""Runs a Circle file on onert, in a process of its own, because onert crashes on some models that it cannot run."""

import os
import pickle
import resource
import signal
import tempfile

import numpy as np
import onert


class OnertError(Exception):
    pass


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
    """The outputs. Raises OnertError with onert's message or the signal that ended it."""
    with tempfile.TemporaryFile() as results, tempfile.TemporaryFile() as log:
        if (child := os.fork()) == 0:
            try:
                for stream in (1, 2):
                    os.dup2(log.fileno(), stream)
                for fault in (signal.SIGSEGV, signal.SIGABRT, signal.SIGFPE, signal.SIGBUS):
                    signal.signal(fault, signal.SIG_DFL)  # pytest would print a traceback
                resource.setrlimit(resource.RLIMIT_AS, (6 << 30, 6 << 30))  # a misread size can take all memory
                signal.alarm(10)
                pickle.dump(infer(path, inputs), results)
                results.flush()
                os._exit(0)
            except Exception as error:
                os.write(2, str(error).encode())
            finally:
                os._exit(1)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        results.seek(0)
        log.seek(0)
        if status != 0:
            raise OnertError(f"signal {-status}" if status < 0 else log.readline().decode(errors="replace").strip())
        return pickle.load(results)
