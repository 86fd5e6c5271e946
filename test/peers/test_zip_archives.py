"""Arrays are read from zip archives of each kind that Python writes."""

import io
import zipfile

import numpy as np
import pytest
from support import load_arrays
from test_photos import copying_model


class Pipe(io.RawIOBase):
    """Without seeking, an entry's sizes come after its data."""

    def __init__(self, file):
        self.write = file.write


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
@pytest.mark.parametrize(("kind", "size"), [("zip64", 100), ("streamed", 100), ("spooled", 9_000_000)])
def test_an_archive_is_read(opfit, tmp_path, monkeypatch, method, kind, size):
    x = np.float32(np.arange(size) % 1000)
    np.save(member := io.BytesIO(), x)
    if kind == "zip64":
        monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 10)
    with open(tmp_path / "x.npz", "wb") as file:
        archive = zipfile.ZipFile(Pipe(file) if kind == "streamed" else file, "w", method)
        archive.writestr("arr_0.npy", member.getvalue())
        archive.comment = b"a comment"
        archive.close()
    opfit("run", copying_model(tmp_path, [-1]), "--input", tmp_path / "x.npz", "--output", tmp_path / "y.npz")
    np.testing.assert_array_equal(load_arrays(tmp_path / "y.npz")[0], x)
