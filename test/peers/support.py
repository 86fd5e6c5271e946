"""What the checks against other programs share."""

import os
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]

# Optional. Under cases/ and models/, each folder has model.tflite, inputs.npz and expected.npz.
CORPUS = Path(os.environ.get("OPFIT_CORPUS", ROOT.parent / "shared" / "corpus"))


def load_arrays(path):
    """The arrays of an .npz file, in its order."""
    with np.load(path) as arrays:
        return [arrays[key] for key in arrays.files]
