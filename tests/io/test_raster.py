import io
import os
import struct
import subprocess
import sys
import zlib

import imagecodecs
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image
from pydicom import uid

from dicom_files import encode_dataset, make_dataset, make_file_bytes, make_pixels
from mammocad import InputError, Mammogram, read
from mammocad.io import NotAnImage, read_pixels

PIXELS_16_BIT = make_pixels()
PIXELS_8_BIT = (PIXELS_16_BIT >> 4).astype(np.uint8)


def save_with_pillow(pixels, kind, mode=None, **options):
    file, image = io.BytesIO(), Image.fromarray(pixels)
    (image.convert(mode) if mode else image).save(file, kind, **options)
    return file.getvalue()


def encode_tiff(pixels, **options):
    return bytes(imagecodecs.tiff_encode(pixels, **options))


def build_png_chunk(kind, content):
    return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))


FILES_8_BIT = {
    "png": save_with_pillow(PIXELS_8_BIT, "png"),
    "png rgb": save_with_pillow(PIXELS_8_BIT, "png", "RGB"),
    "png rgba": save_with_pillow(PIXELS_8_BIT, "png", "RGBA"),
    "png alpha": save_with_pillow(PIXELS_8_BIT, "png", "LA"),
    "png palette": save_with_pillow(PIXELS_8_BIT, "png", "P"),
    "png bad profile": save_with_pillow(PIXELS_8_BIT, "png", icc_profile=b"nonsense"),
    "pgm": b"P5\n# a comment\n80 96\n255\n" + PIXELS_8_BIT.tobytes(),
    "pgm windows": b"P5\r\n80 96\r\n255\r\n" + PIXELS_8_BIT.tobytes(),
    "pgm text": b"P2 80 96 255\r\n" + " ".join(map(str, PIXELS_8_BIT.flat)).encode() + b"\n",
    "ppm": save_with_pillow(PIXELS_8_BIT, "ppm", "RGB"),
    "tiff": save_with_pillow(PIXELS_8_BIT, "tiff", compression="tiff_lzw"),
    "tiff rgba": save_with_pillow(PIXELS_8_BIT, "tiff", "RGBA"),
    "tiff white is zero": encode_tiff(255 - PIXELS_8_BIT, photometric="miniswhite"),
    "tiff planes": encode_tiff(np.stack([PIXELS_8_BIT] * 3), photometric="rgb", planarconfig="separate"),
    "tiff with thumbnail": save_with_pillow(
        PIXELS_8_BIT, "tiff", save_all=True, append_images=[Image.new("L", (8, 8))]
    ),
}
FILES_16_BIT = {
    "png": save_with_pillow(PIXELS_16_BIT, "png"),
    "png rgb": imagecodecs.png_encode(np.dstack([PIXELS_16_BIT] * 3)),
    "png alpha": imagecodecs.png_encode(np.dstack([PIXELS_16_BIT, np.full_like(PIXELS_16_BIT, 65535)])),
    "pgm": b"P5 80 96 4095\n" + PIXELS_16_BIT.astype(">u2").tobytes(),
    "tiff": encode_tiff(PIXELS_16_BIT, compression="deflate", tile=(32, 32)),
    "tiff big-endian": save_with_pillow(PIXELS_16_BIT.astype(">u2"), "tiff"),
    "bigtiff": encode_tiff(PIXELS_16_BIT, bigtiff=True),
    "bigtiff big-endian": encode_tiff(PIXELS_16_BIT.copy(), bigtiff=True, byteorder=">"),
    "tiff signed": encode_tiff(PIXELS_16_BIT.astype(np.int16) - 2048),
    "tiff 32 bits": encode_tiff(PIXELS_16_BIT.astype(np.int32)),
    "tiff rgb": encode_tiff(np.dstack([PIXELS_16_BIT] * 3), photometric="rgb"),
}


@pytest.mark.parametrize(
    ("files", "pixels"), [(FILES_8_BIT, PIXELS_8_BIT), (FILES_16_BIT, PIXELS_16_BIT)], ids=["8", "16"]
)
def test_read_gives_same_pixels_for_every_format(files, pixels, capfd, caplog):
    for name, content in files.items():
        assert_array_equal(read(content, 0.1).pixels, pixels, name, strict=True)
    assert capfd.readouterr() == ("", "")
    assert not [record for record in caplog.records if record.levelname != "DEBUG"]


def test_read_decodes_palette_float_and_lossy_files():
    assert_array_equal(read(save_with_pillow(PIXELS_8_BIT, "tiff", "P"), 0.1).pixels >> 8, PIXELS_8_BIT)
    assert_array_equal(read(encode_tiff(PIXELS_16_BIT / np.float32(4096)), 0.1).pixels, PIXELS_16_BIT / 4096)
    for content in (
        save_with_pillow(PIXELS_8_BIT, "jpeg", quality=98),
        save_with_pillow(PIXELS_8_BIT, "jpeg", "RGB", quality=98, progressive=True) + b"a trailer",
        save_with_pillow(PIXELS_8_BIT, "tiff", "RGB", compression="jpeg", quality=98),
        encode_tiff(255 - PIXELS_8_BIT, photometric="miniswhite", compression="jpeg", level=98),
        *(
            save_with_pillow(
                PIXELS_8_BIT, "tiff", compression="jpeg", quality=98, tiffinfo={274: orientation}
            )
            for orientation in range(1, 9)
        ),
    ):
        assert np.abs(read(content, 0.1).pixels.astype(int) - PIXELS_8_BIT).max() < 8


@pytest.mark.parametrize(
    "content",
    [
        *FILES_8_BIT.values(),
        *FILES_16_BIT.values(),
        save_with_pillow(PIXELS_8_BIT, "jpeg"),
        save_with_pillow(PIXELS_8_BIT, "jpeg", progressive=True),
    ],
    ids=lambda content: "",
)
def test_read_rejects_truncated_file(content, monkeypatch, capfd):
    monkeypatch.setattr("PIL.ImageFile.LOAD_TRUNCATED_IMAGES", True)
    for truncated in (content[:20], content[: len(content) // 2], content[: len(content) // 2] + b"\xff\xd9"):
        with pytest.raises(InputError):
            read(truncated, 0.1)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("dpi", [72, 96, 508])
def test_read_ignores_dots_per_inch(dpi):
    with pytest.raises(InputError, match="--spacing"):
        read(save_with_pillow(PIXELS_8_BIT, "png", dpi=(dpi, dpi)))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (
            save_with_pillow(np.dstack([PIXELS_8_BIT, PIXELS_8_BIT // 2, PIXELS_8_BIT[::-1, ::-1]]), "jpeg"),
            "colour image",
        ),
        (save_with_pillow(PIXELS_8_BIT, "jpeg", "CMYK"), "4 colour channels"),
        (save_with_pillow(np.full_like(PIXELS_8_BIT, 7), "png"), "blank"),
        (
            save_with_pillow(
                PIXELS_8_BIT, "tiff", save_all=True, append_images=[Image.fromarray(PIXELS_8_BIT)]
            ),
            "several pages",
        ),
        (encode_tiff(np.where(PIXELS_16_BIT == 4000, np.nan, PIXELS_16_BIT).astype(np.float32)), "NaN"),
        (b"P5 80 96 4095\n" + PIXELS_16_BIT.astype("<u2").tobytes(), "byte order"),
        (b"P5 80 96 255\n" + PIXELS_16_BIT.tobytes(), "more pixels"),
        (b"", "empty"),
        (PIXELS_8_BIT, "use Mammogram"),
        (io.StringIO("text"), '"rb"'),
        ("no-such-file.png", "no-such-file.png: No such file"),
        (os.curdir, "directory"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_read_rejects_invalid_input_with_cause(content, cause):
    with pytest.raises(InputError, match=cause) as caught:
        read(content, 0.1)
    assert caught.value.code != "invalid_input"


def test_read_raises_not_an_image_for_text():
    with pytest.raises(NotAnImage):
        read(b"P2P transfer log", 0.1)


def test_read_pixels_accepts_blank_and_one_bit_masks():
    assert not read_pixels(save_with_pillow(np.zeros_like(PIXELS_8_BIT), "png")).any()
    for kind in ("png", "tiff"):
        assert_array_equal(read_pixels(save_with_pillow(PIXELS_8_BIT > 0, kind)) > 0, PIXELS_8_BIT > 0)


@pytest.mark.parametrize("spacing", [0, -0.1, float("nan"), 50, "0.1", (0.1, 0.1, 0.1), None, (0.1, None)])
def test_mammogram_rejects_invalid_spacing(spacing):
    with pytest.raises(InputError, match="spacing_mm"):
        Mammogram(PIXELS_8_BIT, spacing)


@pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_AS")
def test_read_rejects_oversized_input_before_allocating(tmp_path):
    def patch_size(stream, marker, offset, size):
        start = stream.index(marker) + offset
        return stream[:start] + size + stream[start + len(size) :]

    lossless = bytes(imagecodecs.jpeg8_encode(PIXELS_16_BIT, lossless=True, bitspersample=12))
    wavelet = bytes(imagecodecs.jpeg2k_encode(PIXELS_16_BIT, codecformat="j2k"))
    huge16, huge32 = struct.pack(">HH", 60000, 60000), struct.pack(">II", 60000, 60000)
    deflated = encode_dataset(make_dataset(syntax=uid.DeflatedExplicitVRLittleEndian))
    deflater = zlib.compressobj(wbits=-15)
    zeros = deflater.compress(bytes(1 << 22)) + deflater.flush(zlib.Z_FULL_FLUSH)
    files = {
        "png": FILES_8_BIT["png"][:8]
        + build_png_chunk(b"IHDR", huge32 + FILES_8_BIT["png"][24:29])
        + FILES_8_BIT["png"][33:],
        "pgm": b"P5 60000 60000 255\n...",
        "jpeg": patch_size(save_with_pillow(PIXELS_8_BIT, "jpeg"), b"\xff\xc0", 5, huge16),
        "tiff": patch_size(
            save_with_pillow(PIXELS_8_BIT, "tiff"), b"\x00\x01\x04\x00", 8, struct.pack("<I", 1 << 30)
        ),
        "dicom": make_file_bytes(Rows=60000, Columns=60000),
        "lossless": make_file_bytes(
            syntax=uid.JPEGLosslessSV1, stream=patch_size(lossless, b"\xff\xc3", 5, huge16)
        ),
        "wavelet": make_file_bytes(syntax=uid.JPEG2000, stream=patch_size(wavelet, b"\xff\x4f", 8, huge32)),
        "deflated": deflated[: 144 + int.from_bytes(deflated[140:144], "little")] + zeros * 1000,
        "long-png": FILES_8_BIT["png"],
        "long-dicom": make_file_bytes(),
        "long-zeros": make_file_bytes()[:132],
    }
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
        if name.startswith("long"):
            os.truncate(tmp_path / name, 5 << 30)
    script = """
import resource, sys, mammocad, mammocad.io._dicom.pixels, mammocad.io._raster, PIL.TiffImagePlugin
in_use = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (in_use + (200 << 20),) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
for path in sys.argv[1:]:
    try:
        mammocad.read(path, 0.01)
    except mammocad.InputError as error:
        print(error)
"""
    command = [sys.executable, "-c", script, *files]
    lines = subprocess.run(
        command, cwd=tmp_path, capture_output=True, text=True, check=True
    ).stdout.splitlines()
    assert len(lines) == len(files)
    assert [line for line in lines if "limit of" not in line and "60000 x 60000, not" not in line] == []


def test_read_decodes_real_pgm(data):
    pgm = read(data / "formats/mini-mias/mdb209.pgm", 0.2)
    assert_array_equal(pgm.pixels, read(data / "mini-mias/mdb209.png", 0.2).pixels)
