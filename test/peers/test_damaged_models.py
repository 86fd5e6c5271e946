"""Damaged and truncated models end in a message, never in a signal, a hang or a touched output."""

import os

import numpy as np
import pytest
from support import CORPUS, DATA, run_capped

COUNT = int(os.environ.get("OPFIT_DAMAGED", "300"))
BATCH = 50
SOURCES = [path for folder in (DATA, CORPUS) for path in sorted(folder.rglob("model.tflite"))]
TELLING_WORDS = np.int32([0, 1, 2, 3, 4, 5, 7, 9, -1, -2, 127, 255, 1000, 65536, 2**24, 2**31 - 1, -(2**31)])


def damaged(seed):
    rng = np.random.default_rng(seed)
    data = np.frombuffer(SOURCES[rng.integers(len(SOURCES))].read_bytes(), "u1").copy()
    if rng.random() < 0.05:
        return data[: rng.integers(len(data))].tobytes()
    # Sizes, indices and options are small words. Damage to those gets past the verifier, and so goes deepest.
    words = data[: len(data) // 4 * 4].view("<i4")
    small = np.flatnonzero((words >= -1) & (words < 1100))
    for _ in range(rng.integers(1, 4)):
        if (kind := rng.random()) < 0.5:
            words[rng.choice(small)] = rng.choice(TELLING_WORDS)
        elif kind < 0.75:
            words[rng.choice(small)] += rng.choice([-1, 1])
        else:
            data[min(4 * rng.choice(small) + rng.integers(8), len(data) - 1)] = rng.integers(256)
    return data.tobytes()


@pytest.mark.parametrize("first", range(0, COUNT, BATCH))
def test_damage_is_survived(tmp_path, first):
    output, faults = tmp_path / "out.circle", []
    for seed in range(first, first + BATCH):
        (source := tmp_path / f"{seed}.tflite").write_bytes(damaged(seed))
        output.write_text("earlier")
        target = ["xnnpack", "tim-vx", "mlu", "onert"][seed % 4]
        done = run_capped("convert", source, output, "--target", target, "--verify", memory=4_000_000_000)
        refused = done.returncode in (1, 4) and "error" in done.stderr and output.read_bytes() == b"earlier"
        if done.returncode == 0 or refused:
            source.unlink()
        else:
            faults.append(f"{source} for {target}: status {done.returncode}")
    assert not faults
