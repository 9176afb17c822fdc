"""Simulated foreign objects that are drawn into training windows."""

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont

from mammocad.mammogram import Mammogram
from mammocad.methods._default.training.simulation import draw_log_uniform

_CHARACTERS = list("LRMOCID0123456789.:-kVpmAs ")


def add_artefacts(image: Mammogram, seed: int) -> Mammogram:
    """Return the image with four artefacts near the breast's centre, half of them without antialiasing."""
    rng, pixels = np.random.default_rng(seed), image.pixels.astype(np.float32)
    side, white = min(image.shape) // 2, pixels.max()
    centre = np.argwhere(pixels[::8, ::8] > pixels.mean()).mean(0) * 8
    for opacity in draw_artefacts(side, image.spacing_mm[0], rng, 4).numpy()[:, 0] / 255:
        start = (centre - side / 2).clip(0, np.subtract(image.shape, side)).astype(int)
        window = pixels[*map(slice, start, start + side)]
        window += (white - window) * (opacity > 0.4 if rng.random() < 0.5 else opacity)
    return Mammogram(pixels, image.spacing_mm)


def draw_artefacts(side: int, pixel_mm: float, rng: np.random.Generator, count: int = 192) -> torch.Tensor:
    """Return the opacities of burnt-in text, surgical clips, wires, and ring and pellet skin markers."""
    opacities = []
    for _ in range(count):
        canvas = Image.new("L", (2 * side, 2 * side))
        draw, per_mm, choice = ImageDraw.Draw(canvas), 2 / pixel_mm, rng.random()
        origin = rng.uniform(0.1, 0.9, 2) * 2 * side
        if choice < 0.45:
            lines = ["".join(rng.choice(_CHARACTERS, rng.integers(2, 20))) for _ in range(rng.integers(1, 4))]
            font = ImageFont.load_default(draw_log_uniform(2, 12, rng) * per_mm)
            draw.text(
                tuple(origin), "\n".join(lines), 255, font, anchor="mm", stroke_width=int(rng.integers(2))
            )
        elif choice < 0.75:
            for _ in range(rng.integers(1, 6)):
                start = origin + rng.normal(0, 5, 2) * per_mm
                steps = rng.normal(0, rng.choice([1.2, 1.2, 3, 20]), (rng.integers(1, 4), 2)) * per_mm
                points = np.vstack([start, start + steps.cumsum(0)])
                draw.line(points.ravel().tolist(), 255, round(rng.uniform(0.3, 0.9) * per_mm), "curve")
        elif choice < 0.87:
            draw.circle(
                tuple(origin), rng.uniform(3, 12) * per_mm, None, 255, round(rng.uniform(0.3, 1) * per_mm)
            )
        else:
            draw.circle(tuple(origin), rng.uniform(0.7, 1.6) * per_mm, 255)
        opacities.append(np.array(canvas.reduce(2)))
    return torch.from_numpy(np.array(opacities))[:, None]
