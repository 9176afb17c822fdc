import numpy as np
import pytest

from mammocad import InputError, Mammogram, phantom

SMALL = {"shape": (300, 225), "spacing_mm": 0.8}


def test_simulate_is_deterministic_for_a_seed():
    first, again, other = (phantom.simulate(seed, **SMALL).image.pixels for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_lesions_change_pixels_only_near_their_ground_truth():
    normal = phantom.simulate(clusters=0, masses=0, **SMALL)
    abnormal = phantom.simulate(clusters=4, masses=2, **SMALL)
    added = abnormal.image.pixels.astype(int) - normal.image.pixels
    rows, cols = np.indices(added.shape)
    explained = np.zeros(added.shape, bool)
    for lesion in abnormal.lesions:
        distance = np.hypot(rows - lesion.row, cols - lesion.col) * 0.8 / lesion.radius_mm
        assert added[distance < 1].max() > 50
        assert (abnormal.breast & ~abnormal.pectoral)[distance < 1].all()
        explained |= distance < 3
    assert len(abnormal.lesions) == 6
    assert not normal.lesions
    assert not added[~explained].any()


def test_only_the_oblique_view_has_a_muscle():
    assert phantom.simulate(**SMALL).pectoral.any()
    assert not phantom.simulate(view="CC", **SMALL).pectoral.any()


@pytest.mark.parametrize("blur_mm", [0.05, 0.2])
def test_microcalcification_has_the_volume_of_a_sphere(blur_mm):
    y, x = np.ogrid[-2:2:0.02, -2:2:0.02]
    for seed in range(5):
        volume = (
            phantom._render_microcalcification(y, x, 0.5, blur_mm, np.random.default_rng(seed)).sum()
            * 0.02**2
        )
        assert volume == pytest.approx(np.pi * 0.5**3 / 6, rel=1e-3)


def test_sizes_are_in_millimetres_on_anisotropic_pixels():
    flat = Mammogram(np.zeros((200, 400), np.float32), (0.2, 0.1))
    image, lesion = phantom.add_mass(flat, (100, 200), 1.0, radius_mm=6, spicules=0)
    assert np.count_nonzero(image.pixels > 0.3) * 0.02 == pytest.approx(np.pi * 6**2, rel=0.1)
    assert np.ptp(lesion.outline, axis=0) * (0.2, 0.1) == pytest.approx([12, 12], rel=0.2)
    image, lesion = phantom.add_cluster(flat, (100, 200), 1.0)
    assert image.pixels[*np.rint(lesion.specks).astype(int).T].min() > 0.03
    assert not flat.pixels.any()


def test_add_mass_clips_at_the_edge_and_saturates():
    image, _ = phantom.add_mass(Mammogram(np.full((50, 50), 200, np.uint8), 0.5), (0, 49), 500)
    assert image.pixels.dtype == np.uint8
    assert (image.pixels[0, 49], image.pixels.min()) == (255, 200)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"masses": 6}, "lesions"),
        ({"view": "ML"}, "view"),
        ({"density": 2}, "density"),
        ({"shape": (0, 5)}, "side"),
        ({"shape": 60}, "shape"),
        ({"clusters": 1.5}, "clusters"),
        ({"seed": -1}, "seed"),
    ],
)
def test_simulate_names_an_invalid_argument(arguments, cause):
    with pytest.raises(InputError, match=cause):
        phantom.simulate(**SMALL | arguments)


@pytest.mark.parametrize("add", [phantom.add_cluster, phantom.add_mass])
@pytest.mark.parametrize(
    "invalid", [{"contrast": np.nan}, {"radius_mm": 0}, {"centre": (1, 2, 3)}, {"seed": -1}]
)
def test_adding_a_lesion_rejects_invalid_arguments(add, invalid):
    with pytest.raises(InputError, match=next(iter(invalid))):
        add(Mammogram(np.zeros((9, 9), np.uint8), 0.2), **{"centre": (4, 4), "contrast": 9} | invalid)


def test_add_cluster_omits_positions_outside_the_image():
    positions = phantom.add_cluster(Mammogram(np.zeros((99, 99)), 0.2), (0, 0), 9, count=40)[1].specks
    assert 0 < len(positions) < 40
    assert positions.min() > -0.5


def test_add_cluster_rejects_a_centre_outside_the_image():
    with pytest.raises(InputError, match="outside"):
        phantom.add_cluster(Mammogram(np.zeros((9, 9)), 0.2), (9, 0), 1)


def test_simulate_study_puts_each_lesion_in_the_tissue_of_both_views():
    views = phantom.simulate_study(clusters=3, masses=3, **SMALL)
    assert [view.image.name[10:] for view in views] == ["R CC", "L CC", "R MLO", "L MLO"]
    for view in views:
        assert len(view.lesions) == 3
        assert view.breast[:, -1 if view.image.laterality == "R" else 0].any()
        assert all((view.breast > view.pectoral)[round(each.row), round(each.col)] for each in view.lesions)
    distances = [
        [np.hypot(*np.subtract((each.row, each.col), view.nipple)) for each in view.lesions] for view in views
    ]
    assert np.array(distances[:2]) == pytest.approx(np.array(distances[2:]), abs=6)


def test_simulate_study_rejects_more_than_three_lesions_in_a_breast():
    with pytest.raises(InputError, match="at most 3"):
        phantom.simulate_study(masses=4, **SMALL)
