"""Rebuilds the shipped models of the published methods.

python -m mammocad.training.published MINI_MIAS CBIS_DDSM_MASSES [METHOD...]
"""

import argparse
from pathlib import Path

import mammocad
from mammocad import datasets, methods
from mammocad.evaluation import train

METHODS = tuple(name for name in methods.METHODS if isinstance(methods.get(name), methods.TrainableMethod))
# The tests and the manual use these images, so their patients are held out.
HELD_OUT = ("mdb028", "mdb209", "mdb249")
WEIGHTS = Path(mammocad.__file__).with_name("weights")


def main() -> None:
    parser = argparse.ArgumentParser(description="Rebuild the shipped models of the published methods.")
    parser.add_argument("mini_mias", type=Path)
    parser.add_argument("cbis_ddsm", type=Path, help="its masses; region-pnn learns from them too")
    parser.add_argument("methods", nargs="*", default=METHODS)
    parser.add_argument("-o", "--output", type=Path, default=WEIGHTS, metavar="DIR")
    arguments = parser.parse_args()

    mias = datasets.load(arguments.mini_mias)
    held_out = {case.patient for case in mias if case.name in HELD_OUT}
    mias = datasets.Dataset("mini-MIAS", [case for case in mias if case.patient not in held_out])
    for method in arguments.methods:
        dataset = mias
        if method == "region-pnn":
            dataset = datasets.Dataset(
                "mini-MIAS and CBIS-DDSM", [*mias, *datasets.load(arguments.cbis_ddsm)]
            )
        model = train(method, dataset)
        model.save(arguments.output / f"{method}.npz")
        print(f"{method}: {model.training.data}; thresholds {model.thresholds}")


if __name__ == "__main__":
    main()
