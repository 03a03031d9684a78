"""Names and figures as the terminal and the reports show them."""


def visible(text: str) -> str:
    """Spells out control characters and undecodable bytes, which terminals act on and XML cannot hold."""
    return "".join(each if each.isprintable() else each.encode("unicode_escape").decode() for each in text)


def duration(seconds: float, micro: str = "u") -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, f"{micro}s")
    return f"{seconds * scale:.{1 if seconds * scale >= 10 else 2}f} {unit}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
