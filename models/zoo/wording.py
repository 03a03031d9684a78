"""Names and figures as the reports show them."""


def visible(text: str) -> str:
    """Spells out control characters and undecodable bytes, which XML and UTF-8 cannot hold."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else each.encode("unicode_escape").decode() for each in text)


def duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{seconds * scale:.{1 if seconds * scale >= 10 else 2}f} {unit}"
