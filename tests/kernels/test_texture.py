import csv
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

from mammocad import InputError, _core, regions, texture
from mammocad.reference import texture as reference
from strategies import LAYOUTS, assert_same_bits_for_any_thread_count, images, noise

steps = st.integers(-2, 2)
offset_lists = st.just(texture.FOUR_DIRECTIONS) | st.lists(st.tuples(steps, steps), min_size=1, max_size=2)
feature_lists = st.just(texture.FEATURES) | st.lists(
    st.sampled_from(texture.FEATURES), min_size=1, max_size=3
)


@st.composite
def textures(draw, max_rows=12, max_cols=40, levels=(1, 2, 5, 16, 40)):
    """Keyword arguments: a flat, smooth or noisy image of levels, and perhaps a mask."""
    shape = draw(st.integers(3, max_rows)), draw(st.integers(3, max_cols))
    levels, rng = draw(st.sampled_from(levels)), np.random.default_rng(draw(st.integers(0, 2**16)))
    image = rng.integers(max(0, levels - draw(st.sampled_from([1, 3, levels, levels]))), levels, shape)
    dtype = draw(st.sampled_from(["uint16", "int16", "int64", *["uint8"] * 3 * (levels <= 256)]))
    mask = None
    if draw(st.booleans()):
        mask = rng.random(shape) < rng.random()
        mask[:3, :3] = True
        image[~mask] = 255
    image = LAYOUTS[draw(st.sampled_from(list(LAYOUTS)))](image.astype(dtype))
    return {"image": image, "levels": levels, "mask": mask, "offsets": draw(offset_lists)}


def make_texture(shape, levels):
    return texture.quantize(ndimage.gaussian_filter(noise(shape, "float32"), 2), levels)


def assert_tables_close(actual, expected, names, rtol=1e-9):
    assert list(actual) == list(dict.fromkeys(names))
    for name in names:
        # Square roots magnify the rounding of values near 0; third powers cancel.
        atol = 1e-5 if name in ("information_correlation_2", "maximal_correlation_coefficient") else rtol
        if name == "cluster_shade":
            atol *= 1 + np.nanmax(expected["cluster_prominence"], initial=0) ** 0.75
        assert actual[name].shape == expected[name].shape
        assert_allclose(actual[name], expected[name], rtol=rtol, atol=atol, err_msg=name)


@given(
    images(), st.sampled_from([1, 2, 16, 255, 256, 257, 65536]), st.booleans(), st.booleans(), st.booleans()
)
def test_quantize_matches_reference(image, levels, by_width, masked, ranged):
    mask = noise(image.shape, bool) | (np.arange(image.shape[1]) == 0) if masked else None
    options = {"mask": mask, "range": (3, 200 + levels % 2 / 2) if ranged else None}
    options |= {"bin_width": 1 + levels / 2} if by_width else {"levels": levels}
    assert_array_equal(texture.quantize(image, **options), reference.quantize(image, **options))


@pytest.mark.parametrize("levels", [3, 31, 32, 255, 511, 4096])
def test_quantize_is_exact_at_every_bin_edge(levels):
    ramp = np.arange(65536, dtype=np.uint16)[None]
    for high in (1, 7, 8, 255, 4095, 65534 // levels, 2**21 // levels, 65535):
        expected = np.minimum(ramp.astype(int) * levels // high, levels - 1)
        actual = texture.quantize(ramp, levels, range=(0, high))
        assert_array_equal(actual, expected.astype("uint8" if levels <= 256 else "uint16"), strict=True)


@pytest.mark.parametrize("dtype", ["uint16", "float32", "float64"])
def test_bin_widths_are_exact_at_every_edge(dtype):
    ramp = np.arange(65535)[None]
    for width in (*range(1, 70), 641, 4097, 32768, 65533):
        assert_array_equal(texture.quantize(ramp.astype(dtype), bin_width=width), ramp // width)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("levels", [3, 16, 256, 4096])
def test_floats_on_and_next_to_the_edges_of_bins_are_exact(dtype, levels):
    integers = np.append(np.arange(-300, 900), [-1e30, 1e30] * 20).astype(dtype)[None]
    for image in (integers, np.nextafter(integers, -np.inf), np.nextafter(integers, np.inf), integers / 3):
        for span in ((-5, 235), (0, 768), (0.5, 100)):
            options = {"levels": levels, "range": span}
            assert_array_equal(texture.quantize(image, **options), reference.quantize(image, **options))


@given(textures(30, 200, (1, 2, 5, 16, 256, 300)), st.booleans())
def test_glcm_matches_reference(case, symmetric):
    actual = texture.glcm(**case, symmetric=symmetric)
    assert_array_equal(actual, reference.glcm(**case, symmetric=symmetric), strict=True)


@pytest.mark.parametrize("levels", [3, 16, 64])
@pytest.mark.parametrize("offsets", [texture.FOUR_DIRECTIONS, [(-90, 5), (90, -700)], [(0, 1), (999, 0)]])
def test_large_glcms_match_reference(levels, offsets):
    image = make_texture((120, 1100), levels)
    image[:40] = 1
    expected = reference.glcm(image, levels, offsets=offsets, symmetric=False)
    assert_array_equal(texture.glcm(image, levels, offsets=offsets, symmetric=False), expected)


@given(textures(), st.booleans(), st.sampled_from([1, 0.3]), feature_lists)
def test_features_match_reference(case, symmetric, scale, names):
    counts = texture.glcm(**case, symmetric=symmetric) * scale
    assert_tables_close(texture.features(counts, names), reference.features(counts), names)


@given(textures(), st.integers(3, 14), feature_lists)
def test_tile_features_match_reference(case, tile, names):
    actual = texture.tile_features(**case, tile=tile, features=names)
    assert_tables_close(actual, reference.tile_features(**case, tile=tile), names)


@given(textures(max_cols=150), st.sampled_from([1, 4, 70]), feature_lists)
def test_region_features_match_reference(case, run_length, names):
    if case.pop("mask") is not None:
        case["image"] = case["image"] % min(case["levels"], 255)
    rows, cols = case["image"].shape
    labels = np.random.default_rng(cols).choice([0, 1, 2, 9], (rows, cols)).repeat(run_length, 1)[:, :cols]
    labels[0, 0] = 4
    actual = texture.region_features(**case, labels=labels, features=names)
    assert_tables_close(actual, reference.region_features(**case, labels=labels), names)


@settings(max_examples=40)
@given(textures(5, 9), st.sampled_from([3, 5, 13]), feature_lists)
def test_feature_maps_match_reference(case, size, names):
    actual = texture.feature_maps(**case, size=size, features=names)
    assert_tables_close(actual, reference.feature_maps(**case, size=size), names, rtol=1e-6)


@given(images(max_cols=90), st.integers(1, 13), st.booleans())
def test_tile_statistics_match_reference(image, tile, masked):
    mask = noise(image.shape, bool) if masked else None
    actual = texture.tile_statistics(image, tile, mask=mask)
    assert_tables_close(actual, reference.tile_statistics(image, tile, mask=mask), texture.STATISTICS)


@pytest.mark.parametrize("name", texture.FEATURES)
def test_feature_is_independent_of_other_requested_features(name):
    image = make_texture((20, 20), 16)
    for compute in (
        lambda names: texture.features(texture.glcm(image, 16), names),
        lambda names: texture.tile_features(image, 16, features=names),
        lambda names: texture.feature_maps(image, 16, 5, features=names),
    ):
        assert_array_equal(compute([name])[name], compute(texture.FEATURES)[name])


@pytest.mark.parametrize(
    ("levels", "size"), [(4, 3), (16, 7), (16, 15), (16, 31), (40, 37), (256, 9), (4096, 5)]
)
@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("smooth", [False, True])
def test_maps_agree_with_tiles_across_blocks(levels, size, masked, smooth):
    shape = max(size * 3, 90 // size * size), 600 // size * size
    image = make_texture(shape, levels) if smooth else texture.quantize(noise(shape, "float32"), levels)
    image[:, 100:300] = levels - 1
    centres = np.s_[size // 2 :: size, size // 2 :: size]
    mask = make_texture(image.shape, 8) != 3
    mask[centres] = True
    tiles = texture.tile_features(image, levels, size, mask=mask if masked else None)
    maps = texture.feature_maps(image, levels, size, mask=mask if masked else None)
    assert_tables_close({name: maps[name][centres] for name in maps}, tiles, texture.IBSI, rtol=1e-5)


@pytest.mark.parametrize("tile", [8, 16])
@pytest.mark.parametrize("levels", [2, 16, 64, 65])
def test_tiles_agree_with_regions_of_their_shape(tile, levels):
    image = texture.quantize(noise((70, 333), "float32"), levels)
    image[32:] = make_texture((38, 333), levels)
    image[:, 200:] = levels - 1
    rows, cols = np.indices(image.shape) // tile
    options = {"offsets": [(0, 0), (1, -1), (-3, 0)], "features": texture.FEATURES}
    tiles = texture.tile_features(image, levels, tile, **options)
    expected = texture.region_features(image, levels, 1 + 100 * rows + cols, **options)
    assert_tables_close({name: tiles[name].ravel() for name in tiles}, expected, texture.FEATURES)


def test_maximum_window_and_levels_do_not_overflow():
    image = np.zeros((201, 201), np.uint16)
    image[:, :42] = 4095
    maps = texture.feature_maps(image, 4096, 201, offsets=[(1, 0)])
    centre = {name: maps[name][100:101, 100:101] for name in maps}
    tiles = texture.tile_features(image, 4096, 201, offsets=[(1, 0)])
    assert_tables_close(centre, tiles, texture.IBSI, rtol=1e-6)


@pytest.mark.parametrize(
    "image", [make_texture((200, 200), 256), noise((200, 200), "uint8")], ids=["smooth", "noise"]
)
def test_large_matrices_match_reference(image):
    counts = texture.glcm(image, 256, offsets=[(0, 1), (3, -2)], symmetric=False)
    assert_tables_close(texture.features(counts), reference.features(counts), texture.FEATURES)


def test_parallel_eigenvalue_matches_reference():
    counts, names = (
        texture.glcm(make_texture((200, 200), 1100), 1100, offsets=[(0, 1)]),
        texture.FEATURES[-1:],
    )
    assert_tables_close(texture.features(counts, names), reference.features(counts), names)
    assert_same_bits_for_any_thread_count(lambda: tuple(texture.features(counts, names).values()))


def test_glcm_matches_haralick_example():
    # Haralick, Shanmugam and Dinstein 1973; the counts are those in scikit-image's tests.
    image = [[0, 0, 1, 1], [0, 0, 1, 1], [0, 2, 2, 2], [2, 2, 3, 3]]
    assert texture.glcm(image, 4, symmetric=False).tolist() == [
        [[2, 2, 1, 0], [0, 2, 0, 0], [0, 0, 3, 1], [0, 0, 0, 1]],
        [[1, 1, 3, 0], [0, 1, 1, 0], [0, 0, 0, 2], [0, 0, 0, 0]],
        [[3, 0, 2, 0], [0, 2, 2, 0], [0, 0, 1, 2], [0, 0, 0, 0]],
        [[2, 0, 0, 0], [1, 1, 2, 0], [0, 0, 2, 1], [0, 0, 0, 0]],
    ]


def test_features_match_ibsi_values(data):
    phantom = json.loads((data / "vectors/ibsi-phantom.json").read_text())
    volume, masks = np.uint8(phantom["image"]), np.array(phantom["mask"], bool)
    with (data / "vectors/ibsi-values.csv").open() as file:
        published = {
            row["feature"].lower().replace(" ", "_"): float(row["value"]) for row in csv.DictReader(file)
        }
    slices = list(zip(volume - 1, masks, strict=True))
    of_matrices = texture.features([texture.glcm(image, 6, mask=mask) for image, mask in slices])
    of_tiles = [texture.tile_features(image, 6, mask=mask) for image, mask in slices]
    for name in texture.IBSI:
        assert float(f"{of_matrices[name].mean():.3g}") == published[name], name
        assert float(f"{np.mean([actual[name] for actual in of_tiles]):.3g}") == published[name], name
    actual = texture.tile_statistics(np.hstack(volume), 20, mask=np.hstack(masks))
    actual["std"] **= 2
    for name, ibsi_name in {
        "mean": "mean_intensity",
        "median": "median_intensity",
        "std": "intensity_variance",
        "skewness": "intensity_skewness",
        "kurtosis": "(excess)_intensity_kurtosis",
    }.items():
        assert float(f"{actual[name].item():.3g}") == published[ibsi_name], name


def test_features_match_scikit_image():
    peer = pytest.importorskip("skimage.feature")
    image = make_texture((70, 90), 32)
    counts = peer.graycomatrix(image, [1], np.arange(4) * np.pi / 4, 32, symmetric=True)
    assert_array_equal(texture.glcm(image, 32), counts[:, :, 0].transpose(2, 0, 1))
    actual = texture.features(texture.glcm(image, 32))
    for name, values in {
        "contrast": actual["contrast"],
        "dissimilarity": actual["dissimilarity"],
        "correlation": actual["correlation"],
        "homogeneity": actual["inverse_difference_moment"],
        "ASM": actual["angular_second_moment"],
        "energy": actual["angular_second_moment"] ** 0.5,
        "variance": actual["joint_variance"],
        "mean": actual["joint_average"] - 1,
        "entropy": actual["joint_entropy"] * np.log(2),
    }.items():
        assert_allclose(values, peer.graycoprops(counts, name)[0], err_msg=name)


def test_features_match_mahotas():
    mahotas = pytest.importorskip("mahotas")
    image = make_texture((70, 90), 32)
    actual = texture.features(texture.glcm(image, 32), texture.HARALICK[:13])
    actual["sum_average"] -= 2
    assert_allclose(
        np.transpose(list(actual.values())), mahotas.features.haralick(image, use_x_minus_y_variance=True)
    )


def test_diagonal_distances_one_and_two_differ():
    near, far = texture.glcm(make_texture((30, 30), 8), 8, offsets=[(1, 1), (2, 2)])
    assert (near.sum(), far.sum()) == (2 * 29**2, 2 * 28**2)


@pytest.mark.parametrize("level", [0, 7, 4095])
def test_constant_window_has_correlation_one_and_finite_features(level):
    image, names = np.full((9, 9), level), texture.FEATURES
    for actual in (
        texture.features(texture.glcm(image % 8, 8) * 0.1),
        texture.tile_features(image, 4096, 5, features=names),
        texture.region_features(image, 4096, image >= 0, features=names),
        texture.feature_maps(image, 4096, 5, features=names),
    ):
        assert np.isfinite(list(actual.values())).all()
        assert (actual["correlation"] == 1).all()
        assert not np.any([actual[name] for name in names if name.endswith(("entropy", "variance"))])


def test_nan_is_confined_to_its_tile_or_rejected():
    image = np.array([[1, 2, np.nan, 4, 5, np.inf]])
    assert_array_equal(texture.tile_statistics(image, 2)["median"], [[1.5, np.nan, np.nan]])
    assert_array_equal(texture.tile_statistics(image, 2, mask=np.isfinite(image))["median"], [[1.5, 4, 5]])
    assert texture.quantize(image, 4, mask=np.isfinite(image)).tolist() == [[0, 1, 0, 3, 3, 0]]
    for options in ({}, {"range": (0, 9)}):
        with pytest.raises(InputError, match="NaN"):
            texture.quantize(image, 4, **options)


def test_no_regions_give_empty_features():
    assert texture.region_features(ONES, 2, ONES * 0)["contrast"].shape == (0,)


def test_results_are_independent_of_thread_count():
    image = make_texture((300, 400), 32)
    labels, _ = regions.label(image > 15)

    def compute():
        counts = texture.glcm(image, 32)
        tables = (
            texture.features(np.tile(counts, (9, 1, 1))),
            texture.tile_features(image, 32, features=texture.FEATURES),
            texture.region_features(image, 32, labels),
            texture.feature_maps(image[:100], 32, 5),
            texture.tile_statistics(image),
        )
        columns = (values for table in tables for values in table.values())
        return texture.quantize(image, 5), counts, texture.glcm(image // 2, 16), *columns

    assert_same_bits_for_any_thread_count(compute)


ONES = np.ones((4, 4), np.uint8)
SINGLE_PIXEL = np.arange(16).reshape(4, 4) == 5


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: texture.quantize(ONES), "one of levels and bin_width"),
        (lambda: texture.quantize(ONES, 4, range=(5, 5)), r"range\[1\]"),
        (lambda: texture.quantize(ONES, 4, range=(-1e308, 1e308)), "too wide"),
        (lambda: texture.quantize(ONES, 4, mask=ONES * 0), "mask is empty"),
        (lambda: texture.quantize(ONES, bin_width=1e-9, range=(0, 1)), "more than 65536 levels"),
        (lambda: texture.glcm(ONES, 65536), "levels must be between 1 and 4096"),
        (lambda: texture.glcm(ONES, 4096, offsets=[(0, 1)] * 17), "1 GiB"),
        (lambda: texture.glcm(ONES, 2, mask=SINGLE_PIXEL), "no pair"),
        (lambda: texture.glcm(ONES, 2, offsets=[(0, 4)]), "no pair"),
        (lambda: texture.glcm(ONES, 2, offsets=(0, 1)), r"\(row, col\)"),
        (lambda: texture.glcm(ONES, 2, offsets=[(0, 0.79)]), "an integer"),
        (lambda: texture.glcm(ONES, 2, offsets=[]), "one or more"),
        (lambda: texture.glcm(ONES * 2, 2), "levels 0 to 1"),
        (lambda: texture.glcm([[0, -1]], 2), "levels 0 to 1"),
        (lambda: texture.glcm(np.int16([[0, -1]]), 2), "levels 0 to 1"),
        (lambda: texture.glcm([[0, 65536]], 2), "levels 0 to 1"),
        (lambda: texture.glcm(ONES * 0.5, 2), "quantize"),
        (lambda: texture.features(ONES * 0), "empty"),
        (lambda: texture.features([[1, -1], [1, 1]]), "negative"),
        (lambda: texture.features([[1, np.nan], [1, 1]]), "finite"),
        (lambda: texture.features(ONES[1:]), "shape"),
        (lambda: texture.features(ONES, ["energy"]), "no feature 'energy'"),
        (lambda: texture.tile_features(ONES, 2, mask=SINGLE_PIXEL), "no pair"),
        (lambda: texture.tile_features(ONES, 1), "levels 0 to 0"),
        (lambda: texture.region_features(ONES, 2, ONES[1:]), "shape"),
        (lambda: texture.feature_maps(ONES, 2, 4), "odd"),
        (lambda: texture.feature_maps(ONES, 2, 3, mask=SINGLE_PIXEL), "no pair"),
        (lambda: texture.feature_maps(ONES, 2, 3, offsets=[(3, 0)]), "shorter than the window"),
        (lambda: texture.tile_statistics(ONES, 0), "tile"),
        (lambda: _core.texture.feature_maps(ONES, None, 2, [0, 1], 203, b"\0"), "at most 201"),
        (lambda: _core.texture.tile_features(ONES, None, 2, [0, 1], 2, b"\xff"), "index is out of range"),
    ],
)
def test_invalid_input_raises_descriptive_error(call, cause):
    with pytest.raises(InputError, match=cause):
        call()
