"""`make bench`: Pleat beside its peers, as a table and as docs/benchmarks.svg."""

import argparse
import sys
from pathlib import Path

import uvloop

from benchmarks import fit_speed, relay
from benchmarks.results import Row, chart, comparison, figure

CHART = Path(__file__).parents[1] / "docs/benchmarks.svg"
PARTS = {"relay": relay.measure, "fit": fit_speed.measure}


async def measure(parts: list[str]) -> list[Row]:
    rows = []
    for part in parts:
        async for row in PARTS[part]():
            print(f"{figure(row.ratio):>6}×  {row.work}", file=sys.stderr)
            rows.append(row)
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=PARTS, help="only this one, with no chart")
    part = parser.parse_args().part
    rows = uvloop.run(measure([part] if part else list(PARTS)))
    print(comparison(rows))
    if not part:
        CHART.write_text(chart([row for row in rows if row.target]))


if __name__ == "__main__":
    main()
