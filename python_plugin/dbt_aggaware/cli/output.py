"""How commands print: results on stdout, everything else on stderr."""

from __future__ import annotations

import json
import math
import sys
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from typing import Any

# A value from the warehouse must neither break its row nor steer the terminal.
_CONTROLS = {code: repr(chr(code))[1:-1] for code in (*range(0x20), *range(0x7F, 0xA0))}


def note(text: str) -> None:
    print(text, file=sys.stderr)


def one_line(message: str) -> str:
    """A driver's message, without the excerpt of the query that some add."""
    return " ".join(message.partition("\nLINE ")[0].split())


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def format_duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    return f"{seconds * 1000:.1f} ms" if seconds < 1 else f"{seconds:.2f} s"


def format_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    """Aligned columns, with numbers to the right."""
    columns = []
    for title, *values in zip(header, *rows, strict=True):
        cells = [as_cell(value) for value in (title, *values)]
        width = max(map(len, cells))
        numeric = any(type(v) in (int, float, Decimal) for v in values)
        align = str.rjust if numeric else str.ljust
        cells.insert(1, "-" * width)
        columns.append([align(cell, width) for cell in cells])
    return "\n".join("  ".join(line).rstrip() for line in zip(*columns, strict=True))


def print_json(value: Any) -> None:
    print(json.dumps(_for_json(value), indent=2))


def as_json(value: Any) -> str:
    return json.dumps(_for_json(value), ensure_ascii=False)


def as_text(value: Any) -> str:
    """A warehouse's value, spelled as SQL would rather than as Python does."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, bytes | bytearray | memoryview):
        return value.hex()
    if isinstance(value, list | tuple | Mapping):
        return as_json(value)
    if isinstance(value, Decimal):
        return format(value, "f")
    return str(value)


def as_cell(value: Any) -> str:
    return "NULL" if value is None else as_text(value).translate(_CONTROLS)


def _for_json(value: Any) -> Any:
    """Numbers stay numbers, unless JSON cannot hold them or a double would lose digits."""
    if value is None or isinstance(value, int | str):
        return value
    if isinstance(value, Mapping):
        return {as_text(key): _for_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_for_json(item) for item in value]
    if isinstance(value, float) and math.isfinite(value):
        return value
    if isinstance(value, Decimal) and value.is_finite():
        if value.same_quantum(1):
            return int(value)
        if Decimal(repr(float(value))) == value:
            return float(value)
    return as_text(value)
