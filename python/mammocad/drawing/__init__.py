"""Renderings of an image and its marks. They blank what lies outside the breast, where names are burnt in."""

from mammocad.drawing._marks import COLOURS
from mammocad.drawing._overlay import crop, overlay, save
from mammocad.drawing._stages import stage_sheet

__all__ = ["COLOURS", "crop", "overlay", "save", "stage_sheet"]
