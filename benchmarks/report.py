"""Figures, and how they reach docs/benchmarks.md."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from html import escape
from typing import NamedTuple

from benchmarks import CHECKOUT

PAGE = CHECKOUT / "docs" / "benchmarks.md"
MISSED = "**missed**"
COLOURS = ["#1f6feb", "#8c959f", "#d4a72c"]


class Figure(NamedTuple):
    name: str
    measured: str
    goal: str = ""
    met: bool | None = None


def at_most(name: str, value: float, limit: float, unit: str = "x", note: str = "") -> Figure:
    measured = f"{short(value)}{unit}" + f" ({note})" * bool(note)
    return Figure(name, measured, f"at most {limit:g}{unit}", value <= limit)


def faster(name: str, before: float, after: float, goal: float) -> Figure:
    return Figure(name, speed_up(before, after), f"at least {goal:g}x", before / after >= goal)


def speed_up(before: float, after: float) -> str:
    return f"{short(before / after)}x ({duration(before)} to {duration(after)})"


def short(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def duration(seconds: float) -> str:
    return f"{short(seconds)} s" if seconds >= 1 else f"{short(seconds * 1000)} ms"


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    cells = ((str(cell).replace("|", r"\|") for cell in line) for line in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)


def folded(summary: str, text: str) -> str:
    return f"<details><summary>{summary}</summary>\n\n{text}\n\n</details>"


class Chart(NamedTuple):
    """Times as dots on a logarithmic axis: a line for each label, a colour for each series."""

    title: str
    series: Sequence[str]
    seconds: dict[str, Sequence[float]]

    def svg(self) -> str:
        powers = [math.log10(value) for values in self.seconds.values() for value in values]
        low, high = math.floor(min(powers)), math.ceil(max(powers))
        left, top, step = 250, 70, 18
        bottom = top + step * len(self.seconds)

        def x(power: float) -> float:
            return round(left + 480 * (power - low) / (high - low), 1)

        def text(x: float, y: float, words: str, anchor: str = "start", more: str = "") -> str:
            return f'<text x="{x}" y="{y}" text-anchor="{anchor}"{more}>{escape(words)}</text>'

        def dot(x: float, y: float, colour: str) -> str:
            return f'<circle cx="{x}" cy="{y}" r="4.5" fill="{colour}"/>'

        parts = [text(16, 24, self.title, more=' font-size="15" font-weight="600"')]
        for index, (name, colour) in enumerate(zip(self.series, COLOURS, strict=False)):
            parts += [dot(22 + 240 * index, 44, colour), text(32 + 240 * index, 48, name)]
        for power in range(low, high + 1):
            parts.append(f'<path d="M{x(power)} {top - 10}V{bottom}" stroke="#d0d7de"/>')
            parts.append(text(x(power), bottom + 16, duration(10.0**power), "middle"))
        for index, (label, values) in enumerate(self.seconds.items()):
            y, places = top + step * index, [x(math.log10(value)) for value in values]
            parts.append(text(left - 12, y + 4, label, "end"))
            parts.append(f'<path d="M{min(places)} {y}H{max(places)}" stroke="#afb8c1"/>')
            parts += reversed([dot(place, y, c) for place, c in zip(places, COLOURS, strict=False)])
        size = f'width="770" height="{bottom + 30}"'
        font = 'font-family="sans-serif" font-size="12"'
        head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} {font}>'
        return "\n".join([head, f'<rect {size} fill="#fff"/>', *parts, "</svg>\n"])


@dataclass
class Report:
    figures: list[Figure]
    details: list[str] = field(default_factory=list)
    chart: Chart | None = None

    def markdown(self) -> str:
        verdicts = {True: "met", False: MISSED, None: ""}
        rows = [(*figure[:3], verdicts[figure.met]) for figure in self.figures]
        if any(figure.goal for figure in self.figures):
            figures = table(["", "measured", "goal", ""], rows)
        else:
            figures = table(["", "measured"], (row[:2] for row in rows))
        return "\n\n".join([figures, *self.details])

    def publish(self, part: str) -> None:
        """Replace the part's figures on the page, and list again the goals that are missed."""
        text = self.markdown()
        if self.chart:
            image = PAGE.parent / "images" / f"benchmark-{part}.svg"
            image.parent.mkdir(exist_ok=True)
            image.write_text(self.chart.svg(), encoding="utf-8")
            text += f"\n\n![{self.chart.title}](images/{image.name})"
        page = _filled(PAGE.read_text(encoding="utf-8"), part, text)
        missed = re.findall(rf"^\| (.*?) \|.*{re.escape(MISSED)} \|$", page, re.MULTILINE)
        summary = "Goals that are missed:\n\n" + "\n".join(f"- {name}" for name in missed)
        page = _filled(page, "missed", summary if missed else "Every goal below is met.")
        PAGE.write_text(page, encoding="utf-8")


def _filled(page: str, name: str, text: str) -> str:
    start, end = f"<!-- {name} -->", f"<!-- /{name} -->"
    return f"{page[: page.index(start)]}{start}\n{text}\n{page[page.index(end) :]}"
