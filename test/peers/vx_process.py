"""Runs models through VeriSilicon's delegate, on the simulator of its NPU, in a process of its own.

The simulator can crash, and it has a debugger client, so the process lives in an empty network namespace. It serves one
model after another, since the driver keeps its compiled shaders as long as one interpreter is alive.
"""

import os
import pickle
import signal
import subprocess
import sys
import tempfile


class SimulatorError(Exception):
    pass


class Simulator:
    def __init__(self):
        self.process = None

    def restart(self):
        if self.process is not None:
            self.process.kill()
            self.process.wait()
        self.process = None

    def run(self, model, inputs):
        """The outputs, and the names of the operators left on the CPU."""
        if self.process is None:
            self.log = tempfile.TemporaryFile()  # noqa: SIM115
            command = ["unshare", "--map-root-user", "--net", sys.executable, "-B", __file__]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": self.log}
            self.process = subprocess.Popen(command, cwd=tempfile.gettempdir(), **pipes)
        try:
            pickle.dump((model, inputs), self.process.stdin)
            self.process.stdin.flush()
            answer = pickle.load(self.process.stdout)
        except (EOFError, BrokenPipeError):
            answer, self.process = f"the simulator ended with status {self.process.wait()}", None
        if isinstance(answer, str):
            raise SimulatorError(answer)
        return answer


def serve():
    from ai_edge_litert.interpreter import Interpreter, OpResolverType, load_delegate
    from tflite_files import nodes_outside

    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # the driver prints to both
    delegate, first = load_delegate(os.environ["VX_DELEGATE"]), None
    while sys.stdin.buffer.peek(1):
        model, inputs = pickle.load(sys.stdin.buffer)
        signal.alarm(int(os.environ.get("VX_SECONDS", "120")))
        try:
            resolver = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
            interpreter = Interpreter(
                model_content=model, experimental_delegates=[delegate], experimental_op_resolver_type=resolver
            )
            interpreter.allocate_tensors()
            for detail, array in zip(interpreter.get_input_details(), inputs, strict=True):
                if array.size:
                    interpreter.set_tensor(detail["index"], array)
            interpreter.invoke()
            outputs = [interpreter.get_tensor(detail["index"]) for detail in interpreter.get_output_details()]
            answer = outputs, nodes_outside(interpreter)
            if first is None and any(node["op_name"] == "DELEGATE" for node in interpreter._get_ops_details()):
                first = interpreter
        except (RuntimeError, ValueError) as error:
            answer = str(error) or "the delegate failed"
        signal.alarm(0)
        pickle.dump(answer, answers)
        answers.flush()
    os._exit(0)


if __name__ == "__main__":
    serve()
