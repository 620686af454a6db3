"""Numbers and lists as people read them."""

import math
from collections.abc import Sequence


def duration(seconds: float) -> str:
    for unit, size in (("days", 86_400), ("h", 3_600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{max(seconds, 1):.0f} s"


def size(count: float) -> str:
    """Bytes, in the decimal units that `--memory` takes."""
    units = (("GB", 1e9), ("MB", 1e6), ("kB", 1e3))
    unit, scale = next((pair for pair in units if count >= pair[1]), ("B", 1))
    return f"{float(f'{count / scale:.3g}'):g} {unit}"


def rate(value: float) -> str:
    """A learning rate or a decay at two digits: 8e-3, 2.5e-4, 0.3."""
    if value == 0 or 0.01 <= abs(value) < 1000:
        return f"{float(f'{value:.2g}'):g}"
    mantissa, exponent = f"{value:.1e}".split("e")
    return f"{mantissa.removesuffix('.0')}e{int(exponent)}"


def figure(value: float, digits: int) -> str:
    """A score at so many significant digits, with its trailing zeros: 0.410, 31,000, 2.7e-8."""
    rounded = f"{value:.{digits - 1}e}"
    if not (value and math.isfinite(value)):
        return f"{value + 0:g}"
    mantissa, exponent = rounded.split("e")
    if not -5 < int(exponent) < 7:
        return f"{mantissa}e{int(exponent)}"
    return f"{float(rounded):,.{max(digits - 1 - int(exponent), 0)}f}"


def percent(share: float) -> str:
    """Whole per cents, or two digits of a small one: 45%, 0.5%."""
    return f"{share:.0%}" if share >= 0.095 else f"{float(f'{100 * share:.2g}'):g}%"


def chance(probability: float) -> str:
    """Never 0% or 100%, which no forecast can claim."""
    return "over 99%" if probability > 0.99 else "under 1%" if probability < 0.01 else f"{probability:.0%}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def capital(text: str) -> str:
    """`str.capitalize` would lower the capitals of names."""
    return text[:1].upper() + text[1:]


def sentence(clause: str) -> str:
    return f"{capital(clause).removesuffix('.')}."


def listed(items: Sequence[str], last: str = "and") -> str:
    return f"{', '.join(items[:-1])} {last} {items[-1]}" if len(items) > 1 else "".join(items)


def columns(table: Sequence[Sequence[str]]) -> str:
    """Rows of cells as aligned plain text."""
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in table)
