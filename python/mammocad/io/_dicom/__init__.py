"""DICOM header validation and pixel decoding."""

from pydicom import misc

from mammocad.io._silence import intercept_warnings

intercept_warnings(misc)  # pydicom issues every warning from this module
