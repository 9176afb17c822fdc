from collections.abc import Iterator

from skimage import morphology

import mammocad
from bench import inputs
from bench.row import Call, Row
from mammocad import anatomy, methods

LARGE_PIXEL_MM = 0.07


def detect(method: str, image: mammocad.Mammogram) -> Row:
    return Row(
        f"detect {method}",
        inputs.describe(image.pixels),
        image.pixels,
        lambda: mammocad.detect(image, method),
        {"scikit-image top-hat": lambda: morphology.white_tophat(image.pixels, morphology.disk(3))},
        check=None,
        target=1,
    )


def rows() -> Iterator[Row]:
    standard, large = (
        inputs.make_mammogram(),
        mammocad.Mammogram(inputs.tissue(inputs.LARGE, "uint16"), LARGE_PIXEL_MM),
    )
    for method in methods.METHODS:
        yield detect(method, standard)
    yield detect("default", large)

    def make_timed_row(function: str, image: mammocad.Mammogram, call: Call) -> Row:
        return Row(function, inputs.describe(image.pixels), image.pixels, call)

    for method in methods.METHODS:
        if method != "default":
            yield make_timed_row(f"detect {method}", large, lambda: mammocad.detect(large, method))
        if methods.get(method).malignancy_kinds:
            yield make_timed_row(
                f"malignancy {method}",
                standard,
                lambda: mammocad.malignancy(standard, (450, 550, 90, 90), method),
            )
    for image in (standard, large):
        yield make_timed_row("anatomy.segment", image, lambda: anatomy.segment(image).pectoral)
