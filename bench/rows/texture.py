"""Texture rows. For maps NumPy is the peer: PyRadiomics is many times slower, and MIRP makes none."""

from collections.abc import Iterator, Sequence
from typing import Any

import cv2
import mahotas
import numpy as np
from skimage.feature import graycomatrix

from bench import inputs, numpy_texture
from bench.row import Check, Row
from mammocad import filters, morphology, regions, texture

FIVE = ("contrast", "correlation", "angular_second_moment", "inverse_difference_moment", "joint_entropy")


def check_tables(tolerance: float) -> Check:
    def check(actual: Any, expected: Any) -> None:
        for name in actual:
            np.testing.assert_allclose(actual[name], expected[name], tolerance, tolerance, err_msg=name)

    return check


def quantize(case: str, image: np.ndarray) -> Row:
    def arithmetic() -> np.ndarray:
        low, high = image.min(), image.max()
        return np.minimum((image - low) * np.float32(16) / (high - low), 15).astype(np.uint8)

    def opencv() -> np.ndarray:
        low, high = cv2.minMaxLoc(image)[:2]
        if image.dtype == np.uint8:
            return cv2.LUT(
                image, np.clip((np.arange(256) - low) * 16 // (high - low), 0, 15).astype(np.uint8)
            )
        # Exact for integer values, which is all that these images hold.
        scale = 16 / (high - low)
        levels = cv2.convertScaleAbs(image, alpha=scale, beta=(1 / 32 - low) * scale - 0.5)
        return cv2.min(levels, 15, levels)

    return Row(
        "texture.quantize",
        case,
        image,
        lambda: texture.quantize(image, 16),
        {"NumPy": arithmetic, "OpenCV": opencv},
    )


def glcm(case: str, image: np.ndarray, levels: int, target: float | None) -> Row:
    def opencv() -> np.ndarray:
        unsigned = image.view(np.uint16) if image.dtype == np.int16 else image
        pairs = (numpy_texture.shifted(unsigned, offset) for offset in texture.FOUR_DIRECTIONS)
        counts = np.array(
            [cv2.calcHist(pair, (0, 1), None, (levels, levels), (0, levels) * 2) for pair in pairs]
        )
        return counts + counts.transpose(0, 2, 1)

    def skimage() -> np.ndarray:
        return graycomatrix(image, [1], np.arange(4) * np.pi / 4, levels, symmetric=True)[:, :, 0].transpose(
            2, 0, 1
        )

    peers = {"OpenCV": opencv, "scikit-image": skimage}
    return Row("texture.glcm", case, image, lambda: texture.glcm(image, levels), peers, target=target)


def haralick(case: str, image: np.ndarray, levels: int, count: int, target: float | None) -> Row:
    def check(actual: Any, expected: np.ndarray) -> None:
        # mahotas counts levels from 0, and its fourteenth feature is not Haralick's.
        actual = np.transpose(list((actual | {"sum_average": actual["sum_average"] - 2}).values()))
        np.testing.assert_allclose(actual[:, :13], expected[:, :13], 1e-6, 1e-6)

    return Row(
        "texture.features",
        f"{case}, Haralick's {count} from the image",
        image,
        lambda: texture.features(texture.glcm(image, levels), texture.HARALICK[:count]),
        {
            "mahotas": lambda: mahotas.features.haralick(
                image, compute_14th_feature=count == 14, use_x_minus_y_variance=True
            )
        },
        check,
        target,
    )


def crop_to_tiles(image: np.ndarray, tile: int) -> np.ndarray:
    return image[: len(image) // tile * tile, : image.shape[1] // tile * tile]


def tiles(
    case: str, image: np.ndarray, levels: int, tile: int, names: Sequence[str], target: float | None
) -> Row:
    image = crop_to_tiles(image, tile)
    return Row(
        "texture.tile_features",
        f"{case}, tile {tile}, {len(names)} features",
        image,
        lambda: texture.tile_features(image, levels, tile, features=names),
        {"NumPy": lambda: numpy_texture.window_features(image, levels, tile, tile, names)},
        check_tables(1e-5),
        target,
    )


def maps(
    case: str, image: np.ndarray, levels: int, size: int, names: Sequence[str], target: float | None
) -> Row:
    def numpy() -> Any:
        return numpy_texture.window_features(np.pad(image, size // 2, "symmetric"), levels, size, 1, names)

    return Row(
        "texture.feature_maps",
        f"{case}, window {size}, {len(names)} features",
        image,
        lambda: texture.feature_maps(image, levels, size, features=names),
        {"NumPy": numpy} if len(names) > 1 else {"OpenCV": lambda: numpy_texture.contrast_map(image, size)},
        check_tables(1e-4),
        target,
    )


def per_region(case: str, image: np.ndarray) -> Row:
    smooth = filters.gaussian(image, 2)
    labels, _ = regions.label(morphology.opening(smooth > np.median(smooth), morphology.disk(2)))
    return Row(
        "texture.region_features",
        case,
        image,
        lambda: texture.region_features(image, 16, labels, features=("contrast", "angular_second_moment")),
        {"NumPy": lambda: numpy_texture.region_features(image, 16, labels)},
        check_tables(1e-9),
    )


def statistics(case: str, image: np.ndarray, tile: int) -> Row:
    image = crop_to_tiles(image, tile)
    return Row(
        "texture.tile_statistics",
        f"{case}, tile {tile}",
        image,
        lambda: texture.tile_statistics(image, tile),
        {"NumPy": lambda: numpy_texture.tile_statistics(image, tile)},
        check_tables(1e-3),
    )


def quantized(image: np.ndarray, levels: int) -> np.ndarray:
    """Levels in an array that is strided if the image is."""
    result = texture.quantize(image, levels)
    return result if image.flags.c_contiguous else result.repeat(2, axis=1)[:, ::2]


def signed_levels(case: str, image: np.ndarray) -> Iterator[Row]:
    yield glcm(case, image, 16, 2)
    yield per_region(case, image)
    yield tiles(case, image, 16, 8, FIVE, 10)
    yield maps(case, image, 16, 7, ["contrast"], None)


def rows() -> Iterator[Row]:
    for case, image in inputs.generate_all():
        yield quantize(case, image)
        yield statistics(case, image, 8)
        yield statistics(case, image, 32)
        if image.dtype == np.int16:
            yield from signed_levels(f"{case}, 16 levels", quantized(image, 16).astype(np.int16))
        # Once quantized, the other dtypes would repeat these.
        if image.dtype.kind != "u":
            continue
        large = image.size >= 256 * 256
        for levels in (16, 256):
            intensity, name = quantized(image, levels), f"{case}, {levels} levels"
            yield glcm(name, intensity, levels, 2 if large else None)
            for count in (13, 14):
                yield haralick(name, intensity, levels, count, 5 if large else None)
        intensity, name = quantized(image, 16), f"{case}, 16 levels"
        yield per_region(name, intensity)
        yield tiles(name, intensity, 16, 32, texture.IBSI, None)
        for names in (FIVE, texture.IBSI):
            yield tiles(name, intensity, 16, 8, names, 10 if large else None)
        yield maps(name, intensity, 16, 7, ["contrast"], None)
    # NumPy takes microseconds per window, so these images are small.
    for image, note in (
        (inputs.tissue((256, 256), "uint8"), ""),
        (inputs.noise((256, 256), "uint8"), "noise"),
        (inputs.tissue((389, 531), "uint16"), ""),
    ):
        for levels, size, names in (
            (16, 7, FIVE),
            (16, 7, texture.IBSI),
            (16, 15, texture.IBSI),
            (32, 5, FIVE),
        ):
            case = f"{inputs.describe(image, note)}, {levels} levels"
            yield maps(case, texture.quantize(image, levels), levels, size, names, 20)
