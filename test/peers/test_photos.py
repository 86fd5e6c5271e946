"""Photos, as cameras and programs save them, are read as Pillow reads them."""

import io
import json
import struct
import subprocess
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps
from support import BINARY
from tflite_files import Model

PIXELS = np.random.default_rng(0).integers(0, 256, (21, 35, 3), "uint8")
PICTURE = Image.fromarray(PIXELS)
AS_STORED = ("--mean", "0", "--std", "1")


def saved(picture, kind, **options):
    picture.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def exif_for(orientation, endian="<"):
    exif = Image.Exif()
    exif.endian, exif[0x112] = endian, orientation
    return exif


def png_chunk(name, data):
    return struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))


def png_of(values, interlaced=False):
    """Pillow writes neither interlaced files nor 16-bit colour."""
    height, width, channels = values.shape
    passes = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2), (1, 0, 2, 1)]
    stored = values.astype(values.dtype.newbyteorder(">"))
    rows = [row for y, x, dy, dx in (passes if interlaced else [(0, 0, 1, 1)]) for row in stored[y::dy, x::dx]]
    header = struct.pack(">IIBBBBB", width, height, 8 * values.itemsize, [0, 4, 2, 6][channels - 1], 0, 0, interlaced)
    pixels = zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows))
    return b"\x89PNG\r\n\x1a\n" + png_chunk(b"IHDR", header) + png_chunk(b"IDAT", pixels) + png_chunk(b"IEND", b"")


def bmp_of(pixels, bits, compression=0, table=b"", height=21):
    header = struct.pack("<IiiHHIIiiII", 40, 35, height, 1, bits, compression, len(pixels), 0, 0, 0, 0) + table
    return b"BM" + struct.pack("<III", 14 + len(header) + len(pixels), 0, 14 + len(header)) + header + pixels


JPEG, PNG = saved(PICTURE, "JPEG"), saved(PICTURE, "PNG")
PROGRESSIVE = saved(PICTURE, "JPEG", progressive=True)
SCAN = JPEG.index(b"\xff\xda")
PALETTE = PIXELS.tobytes()[:1024]
RUNS = b"".join(bytes([32, row, 0, 3, 7, 8, 9, 0, 0, 0]) for row in range(21)) + b"\0\1"
HALF_RUNS = b"".join(bytes([31, row * 11, 0, 4, 0x12, 0x34, 0, 0]) for row in range(21)) + b"\0\1"

FILES = {
    "stray bytes.jpg": JPEG[:SCAN] + b"\0\0\0" + JPEG[SCAN:],
    "zeros in the scan header.jpg": JPEG[: SCAN + 11] + b"\0\0\0" + JPEG[SCAN + 14 :],
    "JFIF 2.jfif": JPEG.replace(b"JFIF\0\1", b"JFIF\0\2"),
    "motion photo.JPG": JPEG + b"\0\0\0\x18ftypmp42" + bytes(range(256)),
    "two pictures.jpg": saved(PICTURE, "MPO", save_all=True, append_images=[ImageOps.flip(PICTURE)]),
    "progressive.jpeg": PROGRESSIVE,
    "restarts.jpg": saved(PICTURE, "JPEG", restart_marker_blocks=1),
    "rgb.jpg": saved(PICTURE, "JPEG", keep_rgb=True),
    "cmyk.jpg": saved(PICTURE.convert("CMYK"), "JPEG"),
    "interlaced.png": png_of(PIXELS, interlaced=True),
    "clear colour.png": saved(PICTURE.convert("P"), "PNG", transparency=15),
    "four bits.png": saved(PICTURE.quantize(16), "PNG", bits=4),
    "late exif.png": PNG[:-12] + png_chunk(b"eXIf", exif_for(6).tobytes()[6:]) + PNG[-12:],
    "lossy.webp": saved(PICTURE, "WEBP"),
    "webp named.jpg": saved(PICTURE, "WEBP", lossless=True),
    "alpha.webp": saved(Image.fromarray(np.dstack([PIXELS, PIXELS[..., 0]])), "WEBP"),
    "animated.webp": saved(PICTURE, "WEBP", save_all=True, append_images=[ImageOps.flip(PICTURE)]),
    "top down.bmp": bmp_of(np.pad(PIXELS, [(0, 0), (0, 0), (0, 1)]).tobytes(), 32, height=-21),
    "555.bmp": bmp_of(PIXELS.tobytes()[: 72 * 21], 16),
    "565.bmp": bmp_of(PIXELS.tobytes()[: 72 * 21], 16, 3, struct.pack("<III", 0xF800, 0x7E0, 0x1F)),
    "four bits.bmp": bmp_of(PIXELS.tobytes()[: 20 * 21], 4, 0, PALETTE[:64]),
    "runs.bmp": bmp_of(RUNS, 8, 1, PALETTE),
    "half runs.bmp": bmp_of(HALF_RUNS, 4, 2, PALETTE[:64]),
}
FILES |= {f"{mode}.png": saved(PICTURE.convert(mode), "PNG") for mode in ("1", "L", "LA", "P", "RGBA")}
FILES |= {f"{mode}.bmp": saved(PICTURE.convert(mode), "BMP") for mode in ("1", "L", "P", "RGB", "RGBA")}
FILES |= {
    f"turned {orientation}.{kind}": saved(PICTURE, kind, exif=exif_for(orientation, "<>"[orientation % 2]))
    for kind in ("jpeg", "png", "webp")
    for orientation in (0, 3, 5, 6, 8)
}


def copying_model(folder, shape, dtype="float32"):
    graph = Model().main
    x = graph.input(dtype, shape)
    graph.node("MAXIMUM", [x, x], [graph.output(dtype, shape)])
    (folder / "model.tflite").write_bytes(graph.model.to_bytes())
    return folder / "model.tflite"


def read(opfit, folder, data, shape=(1, -1, -1, 3), flags=AS_STORED, dtype="float32"):
    (folder / "photo").write_bytes(data)
    model = copying_model(folder, shape, dtype)
    opfit("run", model, "--input", folder / "photo", *flags, "--output", folder / "y.npy")
    return np.load(folder / "y.npy")[0]


@pytest.mark.parametrize("name", FILES)
def test_pixels_are_pillows(opfit, tmp_path, name):
    (picture := Image.open(io.BytesIO(FILES[name]))).load()
    picture.info.pop("transparency", None)
    want = np.float32(ImageOps.exif_transpose(picture).convert("RGB"))
    np.testing.assert_allclose(read(opfit, tmp_path, FILES[name]), want, atol=1, strict=True)


@pytest.mark.parametrize(("whole", "marker"), [(JPEG, 2), (PROGRESSIVE, 2), (PNG, 12)], ids=["jpeg", "scans", "png"])
def test_only_the_end_marker_may_be_missing(opfit, tmp_path, whole, marker):
    np.testing.assert_array_equal(read(opfit, tmp_path, whole[:-marker]), read(opfit, tmp_path, whole))


CUT = {name: FILES[name][:-150] for name in ("stray bytes.jpg", "JFIF 2.jfif", "progressive.jpeg", "restarts.jpg")}
CUT |= {name: FILES[name][:-150] for name in ("interlaced.png", "lossy.webp", "RGB.bmp", "runs.bmp")}
CUT["between scans.jpg"] = PROGRESSIVE[: PROGRESSIVE.rindex(b"\xff\xc4")]
CUT["closed again.jpg"] = JPEG[:-150] + JPEG[-2:]


@pytest.mark.parametrize("name", CUT)
def test_a_photo_that_lacks_pixels_is_refused(opfit, tmp_path, name):
    (tmp_path / name).write_bytes(CUT[name])
    error = opfit("run", copying_model(tmp_path, [1, 8, 8, 3]), "--input", tmp_path / name, status=1).stderr
    assert name in error and ("cut short" in error or "premature end" in error)


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_16_bit_values(opfit, tmp_path, channels):
    values = np.random.default_rng(0).integers(0, 65536, (9, 11, channels), "uint16")
    data, want = png_of(values, interlaced=channels == 3), np.float32(values[..., : 1 if channels < 3 else 3])
    shape = [1, *want.shape]
    np.testing.assert_array_equal(read(opfit, tmp_path, data, shape), want)
    np.testing.assert_allclose(read(opfit, tmp_path, data, shape, ["--std", "4095"]), want / 4095, rtol=1e-6)
    np.testing.assert_allclose(read(opfit, tmp_path, data, shape, ["--std", "255"]), want / 65535, rtol=1e-6)
    np.testing.assert_array_equal(read(opfit, tmp_path, data, shape, [], "uint8"), np.round(want / 257))
    np.testing.assert_allclose(read(opfit, tmp_path, data, shape, []), want / (1 if channels < 3 else 257), rtol=1e-6)


def test_stored_values_of_two_depths_do_not_mix(opfit, tmp_path):
    (photos := tmp_path / "photos").mkdir()
    (photos / "a.png").write_bytes(PNG)
    (photos / "b.png").write_bytes(png_of(np.uint16(PIXELS) * 257))
    model = copying_model(tmp_path, [1, 8, 8, 3])
    assert "same depth" in opfit("run", model, "--input", photos, "--std", "4095", status=1).stderr
    opfit("run", model, "--input", photos, "--std", "255")


@pytest.mark.parametrize("batch", [-1, 1, 4])
def test_a_grey_batch(opfit, tmp_path, batch):
    grey = PICTURE.convert("L")
    np.testing.assert_array_equal(read(opfit, tmp_path, saved(grey, "PNG"), [batch, 21, 35]), np.float32(grey))


def calibrate(folder, *prefix):
    command = [*prefix, BINARY, "convert", copying_model(folder, [1, 96, 96, 3]), folder / "out.tflite", *AS_STORED]
    command += ["--quantize", "int8", "--calibration", folder / "photos", "--report", "-"]
    return subprocess.run(command, capture_output=True, text=True, check=True)


def test_a_folder_is_read_by_its_contents(tmp_path):
    (photos := tmp_path / "photos").mkdir()
    for name in ("JFIF 2.jfif", "webp named.jpg", "RGB.bmp", "motion photo.JPG"):
        (photos / name).write_bytes(FILES[name])
    (photos / "download").write_bytes(PNG)
    (photos / "._a.jpg").write_bytes(b"\0\5\x16\7")
    (photos / "phone.jpg").write_bytes(b"\0\0\0\x18ftypheic")
    done = calibrate(tmp_path)
    record = json.loads(done.stdout)["quantization"]
    assert (record["samples"], record["skipped_files"]) == (5, 2) and "phone.jpg" in done.stdout


def test_the_result_does_not_depend_on_the_temporary_folder(tmp_path):
    (photos := tmp_path / "photos").mkdir()
    for angle in range(10):
        PICTURE.point(lambda value, angle=angle: value - 9 * angle).save(photos / f"{angle}.png")
    calibrate(tmp_path)
    first = (tmp_path / "out.tflite").read_bytes()
    for prefix in (["env", f"TMPDIR={tmp_path}/missing"], ["prlimit", "--fsize=100000"]):
        calibrate(tmp_path, *prefix)
        assert (tmp_path / "out.tflite").read_bytes() == first


def test_bgr_reverses_the_channels_before_they_are_scaled(opfit, tmp_path):
    found = read(opfit, tmp_path, PNG, flags=("--bgr", "--mean", "1,2,3", "--std", "1"))
    np.testing.assert_array_equal(found, np.float32(PIXELS[..., ::-1]) - np.float32([1, 2, 3]))
