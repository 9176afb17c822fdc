from collections.abc import Iterator

import cv2
import diplib
import numpy as np
import scipy.fft
from scipy import ndimage, signal

from bench import inputs
from bench.row import Call, Row, check_close
from mammocad import filters, get_num_threads

MIRROR = cv2.BORDER_REFLECT
BLUR = ndimage.gaussian_filter(np.pad([[1.0]], 4), 1)


def depth(image: np.ndarray) -> int:
    return cv2.CV_64F if image.dtype == np.float64 else cv2.CV_32F


def opencv_moments(image: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    mean = cv2.boxFilter(image, depth(image), (size, size), borderType=MIRROR)
    # OpenCV squares 16-bit pixels only into float64, or from floats.
    source = image.astype(np.float32) if image.itemsize == 2 else image
    variance = cv2.sqrBoxFilter(source, depth(image), (size, size), borderType=MIRROR)
    cv2.subtract(variance, cv2.multiply(mean, mean), dst=variance)
    return mean, cv2.threshold(variance, 0, 0, cv2.THRESH_TOZERO, dst=variance)[1]


def mean_std(case: str, image: np.ndarray, size: int, target: float | None = None) -> Row:
    def opencv() -> tuple[np.ndarray, np.ndarray]:
        mean, variance = opencv_moments(image, size)
        return mean, cv2.sqrt(variance, dst=variance)

    # OpenCV subtracts squares in float32, which costs it three digits.
    check = check_close(atol=1e-3 * float(image.max()))
    call = lambda: filters.local_mean_std(image, size)
    return Row("filters.local_mean_std", f"{case}, {size}", image, call, {"OpenCV": opencv}, check, target)


def wiener(case: str, image: np.ndarray, size: int, target: float | None = None) -> Row:
    def opencv() -> np.ndarray:
        mean, variance = opencv_moments(image, size)
        noise = cv2.mean(variance)[0]
        gain = cv2.divide(noise, np.maximum(variance, noise, out=variance), dst=variance)
        mean -= image
        return np.add(cv2.multiply(mean, gain, dst=mean), image, out=mean)

    def check(actual: np.ndarray, expected: np.ndarray) -> None:
        assert np.abs(actual - expected).mean() < 1e-4 * image.max()

    peers: dict[str, Call] = {"OpenCV": opencv}
    if image.size <= 32 * 32:  # SciPy is much slower on larger images.
        power, margin = opencv_moments(image, size)[1].mean(), size // 2
        inside = (slice(margin, -margin),) * 2
        padded = lambda: np.pad(image.astype(float), margin, "symmetric")
        peers["SciPy"] = lambda: signal.wiener(padded(), size, power)[inside]
    call = lambda: filters.wiener(image, size)
    return Row("filters.wiener", f"{case}, {size}", image, call, peers, check, target)


def median(case: str, image: np.ndarray, size: int) -> Row:
    if image.dtype == np.uint8 or (size <= 5 and image.dtype != np.float64):
        peers = {"OpenCV": lambda: cv2.medianBlur(image, size)}
    else:
        peers = {"DIPlib": lambda: np.asarray(diplib.MedianFilter(image, diplib.Kernel(size, "rectangular")))}
    # OpenCV repeats the edge pixel instead of mirroring.
    inside = (slice(size // 2, -(size // 2)),) * 2
    check = lambda actual, expected: check_close()(actual[inside], expected[inside])
    return Row("filters.median", f"{case}, {size}", image, lambda: filters.median(image, size), peers, check)


def gaussian(case: str, image: np.ndarray, sigma: int) -> Row:
    kernel = cv2.getGaussianKernel(8 * sigma + 1, sigma, depth(image))
    peers = {"OpenCV": lambda: cv2.sepFilter2D(image, depth(image), kernel, kernel, borderType=MIRROR)}
    call = lambda: filters.gaussian(image, sigma)
    return Row("filters.gaussian", f"{case}, sigma {sigma}", image, call, peers, check_close(1e-5, 1e-4))


def resize(case: str, image: np.ndarray, scale: float) -> Row:
    rows, cols = (round(side * scale) for side in image.shape)
    real = np.result_type(image, np.float32)
    rule = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
    peers = {"OpenCV": lambda: cv2.resize(image.astype(real, copy=False), (cols, rows), interpolation=rule)}
    check = check_close(atol=1e-3 * float(image.max()))
    return Row(
        "filters.resize",
        f"{case}, x{scale}",
        image,
        lambda: filters.resize(image, (rows, cols)),
        peers,
        check,
    )


def deconvolve(case: str, image: np.ndarray, psf: np.ndarray = BLUR) -> Row:
    def with_scipy() -> np.ndarray:
        rows, cols = image.shape
        period = np.pad(
            image.astype(np.result_type(image, np.float32)), [(4, rows - 4), (4, cols - 4)], "symmetric"
        )
        with scipy.fft.set_workers(get_num_threads()):
            blur = scipy.fft.rfft2(psf.astype(period.dtype), period.shape)
            return scipy.fft.irfft2(scipy.fft.rfft2(period) * blur.conj() / (abs(blur) ** 2 + 0.01))[
                :rows, :cols
            ]

    call, check = (
        lambda: filters.wiener_deconvolve(image, psf, 0.01),
        check_close(atol=1e-4 * float(image.max())),
    )
    return Row("filters.wiener_deconvolve", case, image, call, {"SciPy": with_scipy}, check)


def rows() -> Iterator[Row]:
    for case, image in inputs.generate_headline():
        yield mean_std(case, image, 5, target=4)
        yield wiener(case, image, 5, target=4)
    for case, image in inputs.generate_other():
        yield mean_std(case, image, 5)
        yield wiener(case, image, 5)
    for case, image in inputs.generate_all():
        yield mean_std(case, image, 31)
        # The peers take many seconds over large windows on large images.
        for size in (3, 5) if image.size > 1024 * 1024 else (3, 5, 7, 15):
            yield median(case, image, size)
        for sigma in (1, 5):
            yield gaussian(case, image, sigma)
        for scale in (0.3, 0.5, 1.5):
            yield resize(case, image, scale)
        yield deconvolve(case, image)
    standard = inputs.tissue(inputs.STANDARD, "uint8")
    yield wiener(inputs.describe(standard), standard, 31)
    # A blur with no symmetry takes four inverse transforms instead of one.
    yield deconvolve(
        f"{inputs.describe(standard)}, asymmetric blur", standard, np.roll(BLUR, (1, 2), axis=(0, 1))
    )
