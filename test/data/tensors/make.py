"""Writes the files in this folder with NumPy, for test/format/tensor_files_test.cpp."""

from pathlib import Path

import numpy as np

HERE = Path(__file__).parent
COUNTING = np.arange(24).reshape(2, 3, 4)
NUMBERS = [f"{kind}{bits}" for kind in ("int", "uint", "float") for bits in (8, 16, 32, 64)]
NUMBERS.remove("float8")

for version in (1, 2, 3):
    with open(HERE / f"version{version}.npy", "wb") as file:
        np.lib.format.write_array(file, COUNTING.astype("float32"), (version, 0))

np.savez(HERE / "plain.npz", **{name: COUNTING.astype(name) for name in NUMBERS})
np.savez_compressed(
    HERE / "fortran_big_endian.npz",
    **{name: np.asfortranarray(COUNTING.astype(np.dtype(name).newbyteorder(">"))) for name in NUMBERS},
)
np.savez(
    HERE / "special.npz",
    np.array([1 + 2j, 3 - 4j], ">c8"),
    scalar=np.int32(-7),
    empty=np.zeros((2, 0, 3), "float32"),
    **{"mask/é:0": np.array([True, False, True])},
)

np.save(HERE / "objects.npy", np.array([None]))
np.save(HERE / "strings.npy", np.array(["a"]))
np.save(HERE / "structured.npy", np.zeros(1, [("x", "f4")]))
np.savez(HERE / "dates.npz", day=np.array(["2020-01-01"], "datetime64[D]"))
