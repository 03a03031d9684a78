"""Names and figures as the terminal and the reports show them."""

from collections.abc import Sequence

_NAMES_SHOWN = 3


def visible(text: str) -> str:
    """Spells out control characters and undecodable bytes, which terminals act on and XML cannot hold."""
    return "".join(each if each.isprintable() else each.encode("unicode_escape").decode() for each in text)


def duration(seconds: float, micro: str = "u") -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, f"{micro}s")
    return f"{seconds * scale:.{1 if seconds * scale >= 10 else 2}f} {unit}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def some_of(names: Sequence[str]) -> str:
    more = len(names) - _NAMES_SHOWN
    return ", ".join(names[:_NAMES_SHOWN]) + (f" and {more:,} more" if more > 0 else "")
