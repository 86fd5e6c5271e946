"""Models of gigabytes, as a real process: beyond what a flatbuffer can span, and when writing is cut short."""

import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from support import BINARY, SEGNET
from tflite_files import Model

UNITS, DEPTH = 4096, 32768  # 512 MiB of float32
FIRST_OFFSET = 1 << 16


def write_layers(path, layers, dtype):
    """Layers side by side, in a sparse file. Each one's weights are zeros but for the last: its number, from 1."""
    graph, size = Model().main, UNITS * DEPTH * np.dtype(dtype).itemsize
    x = graph.input("float32", [1, DEPTH])
    for layer in range(layers):
        weights = graph.tensor(dtype, [UNITS, DEPTH], data=b"")
        graph.model.flat.buffers[-1] = buffer = schema.BufferT()
        buffer.offset, buffer.size = FIRST_OFFSET + layer * size, size
        if dtype == "float16":
            graph.node("DEQUANTIZE", [weights], [weights := graph.tensor("float32", [UNITS, DEPTH])], version=3)
        graph.node("FULLY_CONNECTED", [x, weights, -1], [graph.output("float32", [1, UNITS])], "FullyConnectedOptions")
    with path.open("wb") as file:
        file.write(graph.model.to_bytes())
        for number in np.arange(1, layers + 1, dtype=dtype):
            file.seek(FIRST_OFFSET + int(number) * size - number.itemsize)
            file.write(number.tobytes())


@pytest.fixture
def folder(tmp_path):
    """Emptied afterwards, since pytest keeps its last few."""
    yield tmp_path
    for path in tmp_path.iterdir():
        path.unlink()


# The second input is under 2 GB, and only the expansion of its weights makes the output need offsets.
@pytest.mark.parametrize(("dtype", "flags"), [("float32", []), ("float16", ["--target", "mlu"])])
def test_litert_runs_an_output_of_3_gib(opfit, folder, dtype, flags):
    write_layers(folder / "in.tflite", 6, dtype)
    opfit("convert", folder / "in.tflite", folder / "out.tflite", *flags)
    assert (folder / "out.tflite").stat().st_size > 3 << 30

    litert = Interpreter(str(folder / "out.tflite"), experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
    litert.allocate_tensors()
    litert.set_tensor(litert.get_input_details()[0]["index"], np.full([1, DEPTH], 2, "float32"))
    litert.invoke()
    expected = np.zeros([6, 1, UNITS])
    expected[:, 0, -1] = [2, 4, 6, 8, 10, 12]
    np.testing.assert_array_equal([litert.get_tensor(y["index"]) for y in litert.get_output_details()], expected)


def bytes_written(process):
    return int(Path(f"/proc/{process.pid}/io").read_text().split("wchar:")[1].split()[0])


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_in_mid_write_leaves_the_earlier_file(folder, ending):
    write_layers(folder / "in.tflite", 16, "float32")
    (output := folder / "out.circle").write_text("earlier")
    # A job that was started in the background inherits an ignored SIGINT.
    process = subprocess.Popen(["env", "--default-signal", BINARY, "convert", folder / "in.tflite", output])
    while process.poll() is None and bytes_written(process) < 8 << 20:
        time.sleep(0.001)
    process.send_signal(ending)
    assert process.wait(60) == -ending
    assert output.read_text() == "earlier"
    assert sorted(path.name for path in folder.iterdir()) == ["in.tflite", "out.circle"]


def test_a_reader_that_leaves_early_is_named(folder):
    write_layers(folder / "in.tflite", 1, "float32")
    command = [BINARY, "convert", folder / "in.tflite", "-", "--to", "circle"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.read(8)[4:] == b"CIR0"
        process.stdout.close()
        assert b"cannot write standard output: Broken pipe" in process.stderr.read()
    assert process.returncode == 1


def test_running_out_of_room_leaves_the_earlier_file(folder):
    (output := folder / "out.circle").write_text("earlier")
    command = ["prlimit", "--fsize=4096", BINARY, "convert", SEGNET, output]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, output.read_text(), list(folder.iterdir())) == (1, "earlier", [output])
    assert "out.circle': File too large" in done.stderr
