"""What a benchmark measured, as a table and as a chart."""

import math
import statistics
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass
from html import escape


@dataclass(frozen=True)
class Row:
    """The same work on both sides. Less is better, and `target` is the ratio to reach."""

    work: str
    unit: str
    pleat: float
    peer: float
    peer_name: str
    target: float | None = None

    @property
    def ratio(self) -> float:
        return self.peer / self.pleat

    @property
    def missed(self) -> bool:
        return self.target is not None and self.ratio < self.target


async def timed(call: Callable[[], Awaitable[object]]) -> float:
    """Milliseconds."""
    start = time.perf_counter()
    await call()
    return (time.perf_counter() - start) * 1000


def percentile(values: Sequence[float], percent: int) -> float:
    return statistics.quantiles(values, n=100, method="inclusive")[percent - 1]


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}" if value >= 10 else f"{value:.2g}"


def table(head: Sequence[str], lines: Iterable[Sequence[object]]) -> str:
    rows = [head, ["---"] * len(head), *lines]
    return "".join(f"| {' | '.join(map(str, row))} |\n" for row in rows)


def comparison(rows: Iterable[Row]) -> str:
    lines = (
        [
            row.work,
            f"{figure(row.pleat)} {row.unit}",
            f"{figure(row.peer)} {row.unit} ({row.peer_name})",
            f"{figure(row.ratio)}×",
            f"{row.target:g}×{', **missed**' if row.missed else ''}" if row.target else "",
        ]
        for row in rows
    )
    return table(["Work", "Pleat", "Peer", "Ratio", "Target"], lines)


def chart(rows: Sequence[Row]) -> str:
    """Draw a bar for each ratio, on a log scale, with a tick at its target."""
    left, width, step = 500, 300, 24
    ratios = [1, *(row.ratio for row in rows), *(row.target for row in rows if row.target)]
    least, most = min(ratios), max(ratios)
    height = 50 + step * len(rows)

    def x(ratio: float) -> int:
        return left + round(width * math.log(ratio / least) / math.log(most / least))

    shapes = [
        '<rect width="100%" height="100%" fill="#fff"/>',
        '<text x="12" y="22" font-weight="bold">The peer\'s cost over Pleat\'s (log scale; '
        "right of the line, Pleat costs less; a tick marks each target)</text>",
        f'<rect x="{x(1)}" y="34" width="1" height="{height - 40}" fill="#888"/>',
    ]
    for place, row in enumerate(rows):
        y = 40 + step * place
        colour = "#c2712e" if row.missed else "#3b6ea5" if row.ratio >= 1 else "#888"
        label = escape(f"{row.work} ({row.peer_name})".replace("`", ""))
        start, end = sorted([x(1), x(row.ratio)])
        after = max(end, x(row.target or 1)) + 8
        shapes += [
            f'<text x="{left - 10}" y="{y + 13}" text-anchor="end">{label}</text>',
            f'<rect x="{start}" y="{y}" width="{end - start}" height="17" fill="{colour}"/>',
            f'<text x="{after}" y="{y + 13}">{figure(row.ratio)}×</text>',
        ]
        if row.target:
            shapes.append(f'<rect x="{x(row.target)}" y="{y - 2}" width="2" height="21"/>')
    size = f'viewBox="0 0 {left + width + 60} {height}"'
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    )
    return "\n".join([opening, *shapes, "</svg>\n"])
