"""A fast detection method for the server's tests, with faults that the pixel spacing selects."""

import os
import signal

from mammocad import Finding

OPTIONS = "--method", "server_methods:mark_centre"
CRASH_SPACING_MM, BUG_SPACING_MM, OUT_OF_MEMORY_SPACING_MM = 0.501, 0.502, 0.503


def mark_centre(image):
    if image.spacing_mm[0] == CRASH_SPACING_MM:
        os.kill(os.getpid(), signal.SIGKILL)
    if image.spacing_mm[0] == BUG_SPACING_MM:
        raise ZeroDivisionError
    if image.spacing_mm[0] == OUT_OF_MEMORY_SPACING_MM:
        raise MemoryError
    return [Finding("mass", image.shape[0] / 2, image.shape[1] / 2, 8, 0.9)]
