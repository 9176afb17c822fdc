from collections.abc import Iterator

import cv2
import numpy as np
from scipy.spatial import KDTree

from bench import inputs
from bench.row import Row, check_close
from mammocad import specks


def make_peaks_row(case: str, image: np.ndarray) -> Row:
    least, square = float(np.quantile(image[::4, ::4], 0.95, method="lower")), np.ones((3, 3), np.uint8)

    def opencv() -> np.ndarray:
        selected = (image == cv2.dilate(image, square)) & (image > image.dtype.type(least))
        selected[[0, -1]] = selected[:, [0, -1]] = False
        rows, cols = np.divmod(np.flatnonzero(selected), image.shape[1])
        heights = image[rows, cols]
        order = np.argsort(-heights if heights.dtype.kind == "f" else ~heights, kind="stable")
        return np.column_stack([rows[order], cols[order]])

    return Row("specks.peaks", case, image, lambda: specks.peaks(image, least), {"OpenCV": opencv})


def make_group_row(count: int) -> Row:
    random = np.random.default_rng(0)
    positions, weights = random.uniform(0, 4 * count**0.5, (count, 2)), random.random(count)

    def scipy() -> np.ndarray:
        order = np.argsort(-weights)
        tree = KDTree(positions[order])
        pairs = tree.query_pairs(5, output_type="ndarray")
        codes = np.concatenate([pairs @ (count, 1), pairs @ (1, count), np.arange(count) * (count + 1)])
        first, second = np.divmod(np.sort(codes), count)
        sizes = np.bincount(first)
        rank = np.arange(len(first)) - (sizes.cumsum() - sizes)[first]
        evidence = np.bincount(first, weights[order][second] * (rank < 6)) * (sizes >= 3)
        selected: list[float] = []
        while len(selected) < 20 and evidence[leader := evidence.argmax()]:
            selected.append(evidence[leader])
            evidence[tree.query_ball_point(tree.data[leader], 10)] = 0
        return np.array(selected)

    actual = lambda: specks.group(positions, weights, 5, most_specks=count).evidence
    return Row("specks.group", f"{count} specks", positions, actual, {"SciPy": scipy}, check_close(1e-9))


def rows() -> Iterator[Row]:
    for case, image in inputs.generate_all():
        yield make_peaks_row(case, image)
    yield from map(make_group_row, (30, 600, 40_000))
