from collections.abc import Iterator
from typing import Any

import cv2
import diplib
import numpy as np
from skimage.measure import regionprops_table

from bench import inputs
from bench.row import Row, check_close
from mammocad import filters, morphology, regions

BOX = ("left", "top", "width", "height", "area")
FLOOD = 8 | cv2.FLOODFILL_FIXED_RANGE | cv2.FLOODFILL_MASK_ONLY | 1 << 8


def to_flood_dtype(image: np.ndarray) -> np.ndarray:
    """OpenCV floods only contiguous uint8, int32 and float32. The conversion is timed only for a view."""
    return np.ascontiguousarray(image, np.uint8 if image.dtype == np.uint8 else np.float32)


def make_flood_mask(image: np.ndarray) -> np.ndarray:
    return np.zeros(np.add(image.shape, 2), np.uint8)


def grow(case: str, image: np.ndarray, fraction: float, target: float | None) -> Row:
    """From a pixel of the upper quartile, with a tolerance that admits ``fraction`` of the image."""
    values = to_flood_dtype(image)
    row, col = divmod(int(abs(values - np.quantile(values, 0.75)).argmin()), image.shape[1])
    tolerance = float(np.quantile(abs(values - np.float32(values[row, col])), fraction, method="lower"))
    shape = np.add(image.shape, 2)

    def opencv() -> np.ndarray:
        mask = np.zeros(shape, np.uint8)
        cv2.floodFill(
            values if image.flags.c_contiguous else to_flood_dtype(image),
            mask,
            (col, row),
            0,
            tolerance,
            tolerance,
            FLOOD,
        )
        return mask[1:-1, 1:-1]

    case = f"{case}, fills {opencv().mean():.1%}"
    return Row(
        "regions.grow",
        case,
        image,
        lambda: regions.grow(image, (row, col), tolerance),
        {"OpenCV": opencv},
        target=target,
    )


def partition(case: str, image: np.ndarray) -> Row:
    values, tolerance = to_flood_dtype(image), int(image.std() / 2)

    def opencv() -> np.ndarray:
        assigned, labels = make_flood_mask(image), np.zeros(image.shape, np.int32)
        inner, count = assigned[1:-1, 1:-1], 0
        for row, line in enumerate(inner):
            while not line[col := int(line.argmin())]:
                left, top, width, height = cv2.floodFill(
                    values, assigned, (col, row), 0, tolerance, tolerance, FLOOD
                )[3]
                box, count = np.s_[top : top + height, left : left + width], count + 1
                labels[box][inner[box] > labels[box]] = count
        return labels

    return Row(
        "regions.partition", case, image, lambda: regions.partition(image, tolerance)[0], {"OpenCV": opencv}
    )


def check_regions(actual: np.ndarray, expected: np.ndarray) -> None:
    """The same up to the numbering."""
    renumber = np.zeros(actual.max() + 1, int)
    renumber[actual] = expected
    np.testing.assert_array_equal(renumber[actual], expected)
    assert actual.max() == expected.max()


def check_rows(actual: Any, expected: np.ndarray) -> None:
    table = np.transpose(list(actual.values()))
    np.testing.assert_array_equal(table[np.lexsort(table.T)], expected[np.lexsort(expected.T)])


def labelling(case: str, mask: np.ndarray, target: float | None) -> Iterator[Row]:
    pixels = mask.view(np.uint8)
    peers = {
        "OpenCV": lambda: cv2.connectedComponents(pixels)[1],
        "DIPlib": lambda: np.asarray(diplib.Label(mask, 2)),
    }
    yield Row("regions.label", case, mask, lambda: regions.label(mask)[0], peers, check_regions)
    yield Row(
        "regions.measure",
        f"{case}, label with area and box",
        mask,
        lambda: regions.measure(regions.label(mask)[0], measures=BOX),
        {"OpenCV": lambda: cv2.connectedComponentsWithStats(pixels)[2][1:]},
        check_rows,
        target,
    )

    def largest() -> np.ndarray:
        _, labels, statistics, _ = cv2.connectedComponentsWithStats(pixels)
        return labels == 1 + int(statistics[1:, cv2.CC_STAT_AREA].argmax())

    def fill_holes() -> np.ndarray:
        padded = cv2.copyMakeBorder(pixels, 1, 1, 1, 1, cv2.BORDER_CONSTANT, value=0)
        return cv2.floodFill(padded, None, (0, 0), 2)[1][1:-1, 1:-1] != 2

    yield Row("regions.largest", case, mask, lambda: regions.largest(mask), {"OpenCV": largest})
    peers = {"OpenCV": fill_holes, "DIPlib": lambda: np.asarray(diplib.FillHoles(mask, 1))}
    yield Row("regions.fill_holes", case, mask, lambda: regions.fill_holes(mask), peers)


def measures(case: str, image: np.ndarray, mask: np.ndarray, target: float | None) -> Iterator[Row]:
    labels, _ = regions.label(mask)
    unsigned = labels.view(np.uint32)
    peer_names = {
        "area": "area",
        "row": "centroid-0",
        "perimeter": "perimeter_crofton",
        "mean": "intensity_mean",
    }
    properties = (
        "area",
        "bbox",
        "centroid",
        "perimeter_crofton",
        "intensity_mean",
        "intensity_std",
        "intensity_min",
        "intensity_max",
    )

    def dip() -> dict[str, np.ndarray]:
        names = ["Size", "Minimum", "Maximum", "Center", "Statistics", "MinVal", "MaxVal", "Perimeter"]
        table = diplib.MeasurementTool.Measure(unsigned, image, names, connectivity=2)
        # DIPlib estimates the perimeter in another way.
        return {
            "area": np.array(table["Size"])[:, 0],
            "intensity_mean": np.array(table["Statistics"])[:, 0],
        }

    def check(actual: Any, expected: Any) -> None:
        for name, peer_name in peer_names.items():
            if peer_name in expected:
                check_close(rtol=1e-5)(actual[name], expected[peer_name])

    def call() -> dict[str, np.ndarray]:
        return regions.measure(labels, image)

    yield Row("regions.measure", f"{case}, all", labels, call, {"DIPlib": dip}, check)
    if target:
        peer = {"scikit-image": lambda: regionprops_table(labels, image, properties)}
        yield Row(
            "regions.measure", f"{case}, all, against regionprops_table", labels, call, peer, check, target
        )


def outlines(case: str, mask: np.ndarray) -> Row:
    # Without holes no region lies inside another, where OpenCV would skip it.
    filled = regions.fill_holes(mask)
    labels, pixels = regions.label(filled)[0], filled.view(np.uint8)

    def check(actual: Any, expected: Any) -> None:
        points = np.concatenate(actual), np.concatenate(expected)[:, 0, ::-1]
        check_close()(*(np.sort(np.ravel_multi_index(tuple(item.T), mask.shape)) for item in points))

    peers = {
        # OpenCV starts from the mask, a quarter of the bytes.
        "OpenCV": lambda: cv2.findContours(pixels, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]
    }
    return Row("regions.outlines", case, labels, lambda: regions.outlines(labels), peers, check)


def masks(image: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """A few large regions, and many small ones."""
    yield "dense half", image > np.median(image)
    tophat = morphology.white_tophat(filters.gaussian(image, 1), morphology.disk(3))
    yield "specks", tophat >= np.quantile(tophat, 0.995, method="higher")


def rows() -> Iterator[Row]:
    headline_cases = [case for case, _ in inputs.generate_headline()]
    for case, image in inputs.generate_all():
        with_target = case in headline_cases
        for fraction in (0.05, 0.25, 0.95):
            yield grow(case, image, fraction, 2 if with_target else None)
        # The peer takes microseconds per region, and noise has a region per few pixels.
        yield (
            partition(case, image)
            if "noise" not in case
            else partition("256x256 uint16 noise", image[:256, :256])
        )
        for kind, mask in masks(image):
            yield from measures(f"{case}, {kind}", image, mask, 5 if with_target else None)
            # Masks of the other dtypes would repeat these.
            if image.dtype.kind == "u":
                mask = np.repeat(mask, 2, axis=1)[:, ::2] if "strided" in case else mask
                yield from labelling(f"{case}, {kind}", mask, 2 if with_target else None)
                yield outlines(f"{case}, {kind}", mask)
