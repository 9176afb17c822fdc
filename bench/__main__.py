"""Times mammocad beside its peers, after checking that they give the same results."""

import argparse
import pkgutil
import re
import sys
from importlib import import_module
from pathlib import Path

import mammocad
from bench import chart, inputs, rows, tables, targets
from bench.budgets import measure_budgets
from bench.measure import measure

BUDGETS = "budgets"


def parse_arguments() -> argparse.Namespace:
    topics = [*(module.name for module in pkgutil.iter_modules(rows.__path__)), BUDGETS]
    parser = argparse.ArgumentParser("python -m bench", description=__doc__)
    parser.add_argument("topics", nargs="*", default=topics, help=f"any of: {', '.join(topics)}")
    parser.add_argument("-k", default="", metavar="REGEX", help="only the rows whose name matches")
    parser.add_argument("--targets", action="store_true", help="only the rows with a specific target")
    parser.add_argument("--save", type=Path, metavar="JSON", help="write the results to this file")
    parser.add_argument("--compare", type=Path, metavar="JSON", help="fail if slower than this saved run")
    parser.add_argument("--chart", type=Path, metavar="PNG", help="draw every row")
    return parser.parse_args()


def main() -> int:
    arguments = parse_arguments()
    cores = mammocad.get_num_threads()
    tissue = "real" if inputs.DATA else "simulated"
    title = f"{mammocad.build_info()['instruction_set']}, {cores} threads, {tissue} tissue"
    print(title, tables.HEADER, sep="\n")
    results = []
    for topic in arguments.topics:
        for row in import_module(f"bench.rows.{topic}").rows() if topic != BUDGETS else ():
            if re.search(arguments.k, f"{row.function} {row.case}") and (row.target or not arguments.targets):
                results.append(measure(row, cores))
                print(tables.format_row(results[-1]), flush=True)
    compared = [result for result in results if result.has_peer]
    if arguments.save:
        tables.save(results, arguments.save)
    if arguments.chart:
        chart.draw(compared, title, arguments.chart)

    table = list(targets.summarise_rows(results))
    if BUDGETS in arguments.topics and not (arguments.k or arguments.targets):
        print("\nMeasuring the budgets", flush=True)
        table += measure_budgets()
    if table:
        print(f"\n{title}", targets.HEADER, *table, sep="\n")
    if missed := [tables.format_row(result) for result in compared if not result.met]:
        print("\nRows below target", tables.HEADER, *missed, sep="\n")

    if arguments.compare and (slower := tables.find_regressions(results, tables.load(arguments.compare))):
        print("\nSlower than the saved run:", *slower, sep="\n")
        return 1
    return 0


sys.exit(main())
