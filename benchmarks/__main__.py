"""`make bench`: Pleat beside its peers, as a table and as docs/benchmarks.svg.

`python -m benchmarks NAME` runs the module of that name alone. A benchmark has either a
`measure()` that yields a `Row` for each comparison, or a `main()` that prints its own results.
"""

import argparse
import importlib
import inspect
import pkgutil
import sys
from pathlib import Path
from types import ModuleType

import uvloop

import benchmarks
from benchmarks.results import Row, chart, comparison, figure

CHART = Path(__file__).parents[1] / "docs/benchmarks.svg"
CHARTED = ("gateways", "relay", "fit_speed")


def load(name: str) -> ModuleType:
    return importlib.import_module(f"benchmarks.{name}")


async def compare(*modules: ModuleType) -> list[Row]:
    rows = []
    for module in modules:
        async for row in module.measure():
            print(f"{figure(row.ratio):>6}×  {row.work}", file=sys.stderr)
            rows.append(row)
    print(comparison(rows))
    return rows


def main() -> None:
    names = [each.name for each in pkgutil.iter_modules(benchmarks.__path__)]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", nargs="?", choices=[n for n in names if n != "__main__"])
    parser.add_argument("options", nargs=argparse.REMAINDER, help="the benchmark's own")
    arguments = parser.parse_args()
    if not arguments.name:
        rows = uvloop.run(compare(*map(load, CHARTED)))
        aimed_at = {row.work for row in rows if row.target}
        CHART.write_text(chart([row for row in rows if row.work in aimed_at]))
        return
    sys.argv = [arguments.name, *arguments.options]
    module = load(arguments.name)
    if hasattr(module, "main"):
        if inspect.iscoroutine(running := module.main()):
            uvloop.run(running)
    elif hasattr(module, "measure"):
        uvloop.run(compare(module))
    else:
        parser.error(f"{arguments.name} is not a benchmark: it has no main() and no measure()")


if __name__ == "__main__":
    main()
