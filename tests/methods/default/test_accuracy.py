"""Guards each headline accuracy against a broken model or pipeline, on a few test images.

The limits lie well below the model card's figures, because the samples are small.
"""

from pathlib import Path

import pytest

import mammocad
from mammocad import datasets
from mammocad.scoring import Split

CBIS_SPLIT = Path(__file__).parents[3] / "splits/cbis-ddsm.csv"


@pytest.mark.parametrize(
    ("name", "stride", "limits"),
    [
        (
            "cmmd",
            5,
            {
                "mass/sensitivity_at_0.25": 0.7,
                "calcifications/sensitivity_at_0.25": 0.7,
                "mass/malignancy/auc": 0.6,
            },
        ),
        (
            "cdd-cesm",
            2,
            {"any/birads_1_unmarked": 0.5, "mass/sensitivity_at_0.25": 0.35, "cancer/breast/auc": 0.75},
        ),
        ("cbis-ddsm-masses", 6, {"mass/sensitivity_at_0.5": 0.65, "mass/malignancy/auc": 0.7}),
        ("cbis-ddsm-calcifications", 2, {"calcifications/sensitivity_at_0.5": 0.35}),
    ],
)
def test_default_reaches_its_accuracy_on_test_patients(data, name, stride, limits):
    cases = datasets.load(data / name)
    split = Split.load(CBIS_SPLIT, cases) if name == "cbis-ddsm-masses" else Split.official(cases)
    sample = [case for case in cases if split.fold_of[case.patient] == "test"][::stride]
    metrics = mammocad.evaluate("default", sample).figures["default"]
    for metric, limit in limits.items():
        assert metrics[metric].value >= limit, metric
