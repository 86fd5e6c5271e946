"""A batch as a real process: under signals, and on a terminal."""

import os
import pty
import signal
import subprocess
import time

import pytest
from support import BINARY, SEGNET


def batch_command(folder, count):
    (folder / "in").mkdir()
    for index in range(count):
        (folder / "in" / f"{index}.tflite").symlink_to(SEGNET)
    return [BINARY, "convert", folder / "in", "--out-dir", folder / "out", "-j", "2", "--verify"]


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_leaves_only_complete_files(opfit, tmp_path, ending):
    opfit("convert", SEGNET, tmp_path / "whole.circle")
    # A job that was started in the background inherits an ignored SIGINT.
    command = ["env", "--default-signal", *batch_command(tmp_path, 2000)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    while process.poll() is None and not any(tmp_path.glob("out/*")):
        time.sleep(0.01)
    process.send_signal(ending)
    assert process.wait(60) == -ending
    outputs = list((tmp_path / "out").iterdir())
    assert 0 < len(outputs) < 2000
    assert {path.read_bytes() for path in outputs} == {(tmp_path / "whole.circle").read_bytes()}


def test_a_terminal_shows_a_bar_and_a_pipe_gets_lines(tmp_path):
    command = batch_command(tmp_path, 3)
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    assert (len(lines), lines[-1]) == (4, "3 models: 3 converted")

    screen, terminal = pty.openpty()
    subprocess.run(command, stdout=terminal, stderr=terminal, check=True)
    shown = b""
    while b"converted" not in shown:
        shown += os.read(screen, 4096)
    assert b"#] 3/3" in shown
    assert b"->" not in shown
