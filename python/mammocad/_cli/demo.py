"""``mammocad demo``."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from mammocad._cli import common
from mammocad._cli._results import print_study

if TYPE_CHECKING:
    from mammocad.mammogram import Mammogram

# Patient Orientation of each view as it hangs: the directions of increasing column and row.
_ORIENTATIONS = {"R CC": r"P\L", "L CC": r"A\R", "R MLO": r"P\FL", "L MLO": r"A\FR"}


@click.command()
@common.make_output_option(Path("mammocad-demo"))
def demo(output: Path) -> None:
    """Analyse a simulated four-view study. Nothing is downloaded."""
    from mammocad import batch, phantom
    from mammocad.io import atomic_write

    print("This study is simulated, so it says nothing about accuracy on patients. It contains:")
    paths = []
    for simulated in phantom.simulate_study():
        image = simulated.image
        paths.append(output / f"simulated-{image.laterality}-{image.view}.dcm")
        _write_dicom(image, paths[-1])
        for lesion in simulated.lesions:
            position = f"row {lesion.row:.0f}, col {lesion.col:.0f}"
            print(f"  {image.laterality} {image.view}: {lesion.kind} at {position}")
    with atomic_write(output / "simulated.pgm") as file:  # a sample of a format without a header
        file.write(b"P5 %d %d 4095\n" % image.shape[::-1] + image.pixels.astype(">u2").tobytes())
    print()
    summary = batch.run(paths, output, on_study=print_study)
    if summary.failed or not summary.page:
        common.print_message(
            f"error: {summary.failed} of the simulated images failed; see {output / 'findings.csv'}"
        )
        sys.exit(1)
    print(common.escape_text(f"Report: {output / summary.page.name}"))


def _write_dicom(image: "Mammogram", path: Path) -> None:
    from pydicom import uid

    from mammocad.report.dicom import _dataset

    patient = {"PatientName": "Simulated", "PatientID": "SIMULATED", "StudyInstanceUID": "2.25.1"}
    dataset = _dataset.create_object(uid.DigitalMammographyXRayImageStorageForPresentation, "MG", patient)
    dataset.Manufacturer, dataset.SeriesDescription = "mammocad demo", "Simulated"
    dataset.ImageLaterality, dataset.ViewPosition = image.laterality, image.view
    dataset.PatientOrientation = _ORIENTATIONS[f"{image.laterality} {image.view}"]
    dataset.ImagerPixelSpacing = list(image.spacing_mm)
    dataset.set_pixel_data(image.pixels, "MONOCHROME2", 12, generate_instance_uid=False)
    _dataset.save(_dataset.finalise_object(dataset), path, 0o666)
