"""Inputs and output readers for the batch tests."""

import csv
import hashlib

from pydicom import uid

from dicom_files import make_file_bytes, make_pixels
from mammocad import batch
from spots import FAULT, Spots


def run_batch(paths, output, **settings):
    results = []
    settings = {"method": Spots, "on_result": lambda result, _: results.append(result)} | settings
    return batch.run(paths, output, **settings), results


def read_files(directory):
    return {path.relative_to(directory): path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def hash_files(directory):
    """Hash all but the superseded files, so that a failed comparison names files and prints no bytes."""
    files = read_files(directory).items()
    return {
        str(path): hashlib.sha256(data).hexdigest() for path, data in files if "superseded" not in str(path)
    }


def read_rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def encode_with_pixel(value):
    pixels = make_pixels()
    pixels[0, 0] = value
    return make_file_bytes(pixels)


def write_export(directory, count):
    """Write a tree with only two file names; of each ten files, three fail and one contains no image."""
    report = {"SOPClassUID": uid.BasicTextSRStorage, "Rows": None, "Columns": None, "PixelData": None}
    special = {
        3: make_file_bytes()[:3000],
        5: make_file_bytes(Modality="CT"),
        7: encode_with_pixel(FAULT),
        9: make_file_bytes(**report),
    }
    for number in range(count):
        path = directory / f"{number // 50}" / f"{number:03}" / ("1-1.dcm" if number % 4 else "IM1")
        path.parent.mkdir(parents=True)
        pixels = make_pixels((40, 32), [(3 + number % 31, 9)], number)
        path.write_bytes(
            special.get(number % 10) or make_file_bytes(pixels, StudyInstanceUID=f"1.2.{number // 8}")
        )
    return directory
