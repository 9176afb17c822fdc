"""Synthetic images that show no breast. Each is a float32 square of ``SIDE`` pixels, roughly in 0..1."""

import string
from functools import cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from mammocad import filters

SIDE = 160

_Y, _X = np.mgrid[-1 : 1 : SIDE * 1j, -1 : 1 : SIDE * 1j].astype(np.float32)
_CHARACTERS = list(string.ascii_letters + string.digits + " " * 12)


def draw_smooth_noise(cell_count: int, rng: np.random.Generator) -> np.ndarray:
    """Return noise with about ``cell_count`` blobs along each side."""
    coarse = Image.fromarray(rng.standard_normal((cell_count, cell_count), np.float32))
    return np.array(coarse.resize((SIDE, SIDE), Image.Resampling.BICUBIC))


def draw_shape(centre: np.ndarray, radii: np.ndarray, angle: float, exponent: float = 2) -> np.ndarray:
    """Return the X-ray thickness, in 0..1, of an ellipsoid; a large ``exponent`` makes it a slab."""
    y, x = _Y - float(centre[0]), _X - float(centre[1])
    cos, sin = float(np.cos(angle)), float(np.sin(angle))
    along, normal = (y * cos + x * sin) / float(radii[0]), (x * cos - y * sin) / float(radii[1])
    return np.sqrt((1 - np.abs(along).clip(0, 1) ** exponent - np.abs(normal).clip(0, 1) ** exponent).clip(0))


@cache
def _load_font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)


def draw_text(line_count: int, max_length: int, rng: np.random.Generator) -> np.ndarray:
    """Return the coverage, in 0..1, of a block of random text."""
    canvas, size = Image.new("L", (2 * SIDE, 2 * SIDE)), int(rng.integers(5, 20))
    lines = ["".join(rng.choice(_CHARACTERS, rng.integers(2, max_length))) for _ in range(line_count)]
    left, top = rng.uniform(0, 2 * SIDE * (0.85 if line_count < 5 else 0.3), 2)
    ImageDraw.Draw(canvas).text(
        (left, top), "\n".join(lines), 255, _load_font(size), spacing=int(rng.integers(9))
    )
    return filters.resize(np.asarray(canvas), (SIDE, SIDE)) / 255


def _draw_noise(rng: np.random.Generator) -> np.ndarray:
    """White noise, alone or on a flat-field exposure."""
    noise = draw_smooth_noise(int(rng.choice([80, SIDE, SIDE])), rng)
    slopes = rng.normal(0, 1, 4).astype(np.float32) * float(rng.choice([0, 0, 0.3, 2, 30]))
    return noise + slopes[0] * _X + slopes[1] * _Y + slopes[2] * _X**2 + slopes[3] * _Y**2


def _draw_page(rng: np.random.Generator) -> np.ndarray:
    page = draw_text(int(rng.integers(5, 24)), 45, rng)
    for _ in range(rng.choice([0, 0, 3, 8])):
        top, left, bottom, right = *rng.integers(0, SIDE, 2), *rng.integers(0, 2 * SIDE, 2)
        page[top : top + rng.choice([1, 1, bottom]), left:right] += rng.random()
    return page


def _draw_pattern(rng: np.random.Generator) -> np.ndarray:
    """Bars, checks, rings, ramps and step wedges."""
    frequency, phase = float(np.exp(rng.uniform(0.5, 4))), rng.uniform(0, 7)
    angle = float(rng.choice([0, np.pi / 2, rng.uniform(0, np.pi)]))
    ramp = _X * float(np.cos(angle)) + _Y * float(np.sin(angle))
    match rng.integers(5):
        case 0:
            pattern = np.sin(2 * frequency * ramp + phase)
        case 1:
            pattern = np.sin(frequency * _X + phase) * np.sin(frequency * _Y)
        case 2:
            pattern = np.sin(frequency * np.hypot(_X, _Y) ** rng.uniform(1, 2))
        case 3:
            return np.floor(ramp * frequency)
        case _:
            blocks = Image.fromarray(rng.random(rng.integers(2, 14, 2), np.float32))
            return np.array(blocks.resize((SIDE, SIDE), Image.Resampling.NEAREST))
    return np.sign(pattern) if rng.random() < 0.6 else pattern


def _draw_test_object(rng: np.random.Generator) -> np.ndarray:
    """A quality-control phantom: a uniform block or half disk with a grid of inserts."""
    radii, exponent = rng.uniform(0.3, 0.9, 2), float(rng.choice([2, 30, 30, 30]))
    centre = np.array([rng.normal(0, 0.1), rng.choice([0, radii[1] - 1, radii[1] - 1])])
    if exponent == 2 and rng.random() < 0.7:
        centre[1], radii[1] = -1, 2 * radii[1]
    block = np.sign(draw_shape(centre, radii, 0, exponent))
    image = 0.6 + rng.uniform(-0.25, 0.1) * np.sign(draw_shape(centre, radii * rng.uniform(0.5, 0.9), 0, 30))
    contrast, count = rng.uniform(0.01, 0.3), int(rng.integers(2, 5))
    for position in rng.permutation(np.argwhere(np.ones((count, count))))[: rng.integers(9)]:
        sizes = rng.uniform(0.02, 0.1) * np.array([1, rng.choice([1, 1, 0.12])])
        offset = ((position + 0.5) / count - 0.5) * 1.4 * radii
        image += contrast * draw_shape(centre + offset, sizes, rng.uniform(0, 3), rng.choice([2, 2, 30]))
    return image * block


def _draw_radiograph(rng: np.random.Generator) -> np.ndarray:
    """A trunk, neck, limb, hand or head: soft tissue with gas, long bones, ribs and vertebrae."""
    angle, centre = rng.normal(0, 0.25), rng.normal(0, 0.17, 2)
    radii = np.array([rng.choice([rng.uniform(0.6, 1), 3, 3]), rng.uniform(0.25, 1.1)])
    image = draw_shape(centre, radii, angle, float(rng.choice([2, 2, 4]))) * rng.uniform(0.2, 0.6)
    for end in (-1, 1):  # a head, shoulders or a pelvis
        if rng.random() < 0.4:
            position = np.array([end * rng.uniform(0.7, 1.2), rng.normal(0, 0.3)])
            image += draw_shape(position, rng.uniform((0.3, 0.5), (0.7, 1.4)), 0) * rng.uniform(0.2, 0.6)
    if rng.random() < 0.5:  # lungs or an airway
        size = rng.uniform((0.4, 0.1), (0.8, 0.4)) * (1, radii[1])
        for side in (-1, 1)[: rng.choice([1, 2, 2])]:
            position = centre + np.array([rng.normal(0, 0.08), side * 0.45 * radii[1]])
            image *= 1 - rng.uniform(0.5, 0.9) * draw_shape(position, size, angle + side * 0.15)
    bone = np.zeros_like(image)
    if rng.random() < 0.55:
        width, pitch = rng.uniform(0.06, 0.25), rng.uniform(10, 40)
        offset = _X - float(centre[1]) - angle * _Y - rng.normal(0, 0.15) * _Y**2
        joints = np.sin(pitch * _Y + 2 * offset) > 0.75
        bone += (np.abs(offset) < width) * (1 - rng.uniform(0.2, 0.9) * joints).astype(np.float32)
        if rng.random() < 0.5:
            ribs = np.sin(pitch * (_Y - rng.normal(0.6, 0.4) * offset**2)) > 0.2
            bone += ribs * (image > 0) * np.float32(rng.uniform(0.1, 0.5))
    for _ in range(rng.integers(0 if bone.any() else 2, 6)):
        size = rng.uniform((0.15, 0.04), (1.2, 0.2)) if rng.random() < 0.8 else 0.9 * radii.clip(0, 0.9)
        pose = centre + rng.normal(0, (0.5, 0.4 * radii[1])), angle + rng.normal(0, rng.choice([0.1, 0.8]))
        marrow = draw_shape(pose[0], size * rng.uniform(0.6, 0.95), pose[1])
        bone += draw_shape(pose[0], size, pose[1]) - rng.uniform(0, 0.8) * marrow
    image = image + rng.uniform(0.12, 0.6) * bone
    for cell_count in (6, 20, 50):
        image *= 1 + rng.uniform(0, 0.1) * draw_smooth_noise(cell_count, rng)
    return _warp_image(image, rng)


def _draw_scene(rng: np.random.Generator) -> np.ndarray:
    """Occluding shaded objects, whose statistics resemble a photograph's."""
    canvas = Image.new("F", (SIDE, SIDE), rng.random())
    pen, scale = ImageDraw.Draw(canvas), rng.uniform(30, 200)
    for size in np.sort(scale * rng.random(int(np.exp(rng.uniform(1.2, 5)))) ** 2 + 2)[::-1]:
        centre = rng.uniform(0, SIDE, 2)
        if rng.random() < 0.5:
            radii = size * rng.uniform(0.2, 0.6, 2)
            pen.ellipse([*(centre - radii), *(centre + radii)], rng.random())
        else:
            pen.polygon((centre + rng.normal(0, size / 2, (4, 2))).ravel().tolist(), rng.random())
    image = filters.gaussian(np.asarray(canvas), rng.uniform(0.3, 1.5))
    for cell_count in (4, 12, 60):
        image *= 1 + rng.uniform(0, 0.4) ** 2 * draw_smooth_noise(cell_count, rng)
    return image


def _draw_organs(rng: np.random.Generator) -> np.ndarray:
    """Irregular overlapping shapes, often symmetric or inside an outline, as in a slice or an abdomen."""
    image, sharpness = np.zeros((SIDE, SIDE), np.float32), float(np.exp(rng.uniform(1, 3.5)))
    for cell_count in rng.integers((3, 4, 6, 10), (5, 8, 14, 30)):
        field = draw_smooth_noise(cell_count, rng) - rng.uniform(0, 1.5)
        edge = np.tanh(sharpness * field) if rng.random() < 0.75 else 2 * np.exp(-((5 * field) ** 2))
        image += rng.normal(0, 1 / np.sqrt(cell_count)) * edge
    if rng.random() < 0.4:
        image = image + image[:, ::-1]
    if rng.random() < 0.6:
        outline = draw_shape(rng.normal(0, 0.08, 2), rng.uniform(0.45, 1.05, 2), rng.normal(0, 0.3))
        rim = (outline < rng.uniform(0.2, 0.6)) * rng.choice([0, rng.random()]) * np.ptp(image)
        image = (image - image.min() + 0.2 + rim) * (4 * outline).clip(0, 1)
    return image


def _warp_image(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Bend and enlarge ``image``, so that no outline is an exact ellipse."""
    zoom, amplitude = rng.uniform(0.6, 1), rng.uniform(0, 0.13)
    rows, cols = (
        ((zoom * axis + amplitude * draw_smooth_noise(4, rng) + 1) * SIDE / 2).clip(0, SIDE - 1).astype(int)
        for axis in (_Y, _X)
    )
    return filters.gaussian(image[rows, cols], 0.8)


def draw_non_breast(texture: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return noise, text, a test pattern, a test object, other anatomy or a scene, scaled to 0..1.

    The last two are often modulated by ``texture``, standardised real tissue, so that the network cannot
    recognise them by being synthetic.
    """
    artificial = [_draw_noise, _draw_page, _draw_pattern, _draw_test_object, _draw_test_object]
    natural = [_draw_radiograph, _draw_radiograph, _draw_scene, _draw_organs]
    generators = artificial if rng.random() < 0.3 else natural
    image = generators[int(rng.integers(len(generators)))](rng).astype(np.float32)
    if generators is natural and rng.random() < 0.6:
        image = (image - image.min()) * (1 + rng.uniform(0.02, 0.2) * texture)
    return (image - image.min()) / (np.ptp(image) or 1)
