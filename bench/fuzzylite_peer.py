"""Runs pyfuzzylite for the benchmark, in a separate environment: it needs NumPy below 2.

Each line of input names an .npz file of Gaussian rules and samples. Their centroids are saved beside it, and
a line of output says so. A file is read, and its engine built, only once.
"""

import sys
from functools import cache

import fuzzylite as fl
import numpy as np


@cache
def load_job(path: str) -> tuple[fl.Engine, np.ndarray]:
    arrays = np.load(path)
    conditions, sets = arrays["conditions"], arrays["output_sets"]
    inputs = [
        fl.InputVariable(
            f"x{f}",
            terms=[fl.Gaussian(f"s{r}", mean, sigma) for r, (mean, _, sigma, _, _) in enumerate(column)],
        )
        for f, column in enumerate(conditions.swapaxes(0, 1))
    ]
    output = fl.OutputVariable(
        "y",
        minimum=-1,
        maximum=len(sets),
        aggregation=fl.Maximum(),
        defuzzifier=fl.Centroid(int(arrays["resolution"])),
        terms=[
            fl.Triangle(f"o{o}", peak - left, peak, peak + right)
            for o, (peak, _, left, right, _) in enumerate(sets)
        ],
    )
    rules = [
        fl.Rule.create("if " + " and ".join(f"{x.name} is s{r}" for x in inputs) + f" then y is o{o}")
        for r, o in enumerate(arrays["conclusions"].argmax(axis=1))
    ]
    block = fl.RuleBlock(
        conjunction=fl.Minimum(), implication=fl.Minimum(), activation=fl.General(), rules=rules
    )
    return fl.Engine(input_variables=inputs, output_variables=[output], rule_blocks=[block]), arrays["X"]


for line in sys.stdin:
    engine, samples = load_job(line.strip())
    engine.input_values = samples
    engine.process()
    np.save(f"{line.strip()}.npy", engine.output_variables[0].value)
    print(flush=True)
