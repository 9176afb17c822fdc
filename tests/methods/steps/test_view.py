import numpy as np
import pytest

from mammocad import Mammogram, phantom
from mammocad.methods._steps import explain
from mammocad.methods._steps.grid import Grid
from mammocad.methods._steps.view import NormalisedImage


@pytest.mark.parametrize("bright_side", ["left", "right"])
def test_view_maps_to_file_coordinates(bright_side):
    rows, cols = np.indices((300, 500))
    pixels = rows + 0.3 * (cols if bright_side == "right" else -cols)
    normalised = NormalisedImage(Mammogram(pixels, (0.1, 0.07)))
    view = normalised.view(0.5, multiple=8)
    assert normalised.mirrored == (bright_side == "right")
    assert view.intensity.shape == (56, 64)
    assert view.grid.pixel_mm == pytest.approx(0.5)
    # On a ramp, a pixel's grey level tells where it came from.
    vertical, horizontal = view.grid.to_file(np.argwhere(view.breast)).T
    expected = (
        vertical + 0.3 * (horizontal if normalised.mirrored else -horizontal)
    ) * normalised.gain + normalised.offset
    np.testing.assert_allclose(view.intensity[view.breast], expected, atol=0.02)


def test_coarser_grid_centres_blocks():
    grid = Grid(*np.array([(10, 99), (2, -1), (0.1, 0.2), (200, 100)], float))
    np.testing.assert_allclose(grid.coarsen(8).to_file((1, 0)), grid.to_file((11.5, 3.5)))


@pytest.mark.parametrize("direction", [1, -1])
def test_stage_shows_box_at_file_position(direction):
    pixels = phantom.simulate(shape=(300, 225), spacing_mm=0.8).image.pixels[:, ::direction]
    view, stages = NormalisedImage(Mammogram(pixels, 0.8)).view(0.8), {}
    explain.add_stages(stages, view.grid, {"box": view.rasterise_box((120, 100, 20, 10))})
    expected = np.zeros(pixels.shape, bool)
    expected[120:140, 100:110] = True
    assert view.intensity.size < pixels.size
    np.testing.assert_array_equal(stages["box"], expected)


def test_view_excludes_border_of_full_image_only():
    pixels = phantom.simulate(shape=(600, 450), spacing_mm=0.4).image.pixels
    assert not NormalisedImage(Mammogram(pixels, 0.4)).view(0.4).breast[:5].any()
    assert NormalisedImage(Mammogram(pixels[250:370, 40:160], 0.4)).view(0.4).breast.all()


def test_view_limits_noise_gain_in_uniform_roi():
    noise = np.random.default_rng(0).normal(1000, 20, (100, 100))
    intensity = NormalisedImage(Mammogram(noise, 0.2)).view(0.2).intensity
    assert intensity.mean() == pytest.approx(160, abs=1)
    assert intensity.std() < 3  # its percentiles alone would give 21


def test_view_clips_air_to_zero():
    synthetic = phantom.simulate(shape=(600, 450), spacing_mm=0.4)
    intensity = (
        NormalisedImage(Mammogram(synthetic.image.pixels + 1e3 * synthetic.breast, 0.4)).view(0.4).intensity
    )
    assert (intensity.dtype, intensity.min()) == (np.float32, 0)
