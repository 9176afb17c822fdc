"""Image reading and atomic file output."""

from mammocad.io._atomic import atomic_write, escape_csv_cell
from mammocad.io._reading import load_file, read, read_header, read_pixels
from mammocad.io._source import LoadedFile, NotAnImage

__all__ = [
    "LoadedFile",
    "NotAnImage",
    "atomic_write",
    "escape_csv_cell",
    "load_file",
    "read",
    "read_header",
    "read_pixels",
]
