"""The images that rows are timed on: real tissue if MAMMOCAD_DATA is set, else simulated; and noise."""

import os
from collections.abc import Iterator
from functools import cache, lru_cache
from pathlib import Path

import numpy as np

import mammocad

STANDARD, LARGE = (1024, 1024), (4096, 3328)
DATA = os.environ.get("MAMMOCAD_DATA")


@cache
def _load_source(is_digital: bool) -> np.ndarray:
    """A 12-bit digital image or an 8-bit film."""
    if not DATA:
        from mammocad import phantom

        pixels = phantom.simulate().image.pixels
        return (pixels * ((4095 if is_digital else 255) / pixels.max())).astype(np.uint16)
    if is_digital:
        return mammocad.read(Path(DATA, "dicom/ge-presentation-jpeg-lossless.dcm")).pixels
    return mammocad.read(Path(DATA, "mini-mias/mdb209.png"), spacing_mm=0.2).pixels


@lru_cache(maxsize=4)
def tissue(shape: tuple[int, int], dtype: str) -> np.ndarray:
    """The middle of a mammogram, mirrored at its edges as far as the shape needs."""
    is_digital = shape[0] > STANDARD[0]
    pixels = _load_source(is_digital)
    pixels = np.pad(
        pixels, [(0, max(0, n - length)) for n, length in zip(shape, pixels.shape, strict=True)], "symmetric"
    )
    top, left = (np.array(pixels.shape) - shape) // 2
    pixels = pixels[top : top + shape[0], left : left + shape[1]]
    return (pixels // 16 if is_digital and dtype == "uint8" else pixels).astype(dtype)


def make_mammogram() -> mammocad.Mammogram:
    return mammocad.Mammogram(tissue(STANDARD, "uint8"), 0.2)


def noise(shape: tuple[int, int], dtype: str) -> np.ndarray:
    """Uniform noise of 8 bits for uint8, and of 12 bits otherwise."""
    return np.random.default_rng(0).integers(0, 256 if dtype == "uint8" else 4096, shape).astype(dtype)


def describe(image: np.ndarray, note: str = "") -> str:
    return f"{image.shape[0]}x{image.shape[1]} {image.dtype} {note}".strip()


def generate_headline() -> Iterator[tuple[str, np.ndarray]]:
    """A standard image, a large digital image and an odd shape: the inputs of the rows with targets."""
    for shape, dtype in ((STANDARD, "uint8"), (LARGE, "uint16"), ((1531, 1187), "uint16")):
        yield describe(tissue(shape, dtype)), tissue(shape, dtype)


def generate_other() -> Iterator[tuple[str, np.ndarray]]:
    """The remaining sizes and dtypes, noise, and a strided view."""
    for shape, dtype in (
        ((32, 32), "uint8"),
        ((256, 256), "uint8"),
        ((256, 256), "float32"),
        (STANDARD, "int16"),
        (STANDARD, "float32"),
        (STANDARD, "float64"),
    ):
        yield describe(tissue(shape, dtype)), tissue(shape, dtype)
    yield describe(noise(STANDARD, "uint16"), "noise"), noise(STANDARD, "uint16")
    view = tissue((2048, 2048), "uint16")[::2, ::2]
    yield describe(view, "strided"), view


def generate_all() -> Iterator[tuple[str, np.ndarray]]:
    yield from generate_headline()
    yield from generate_other()
