"""Pluralisation for messages."""


def format_count(count: int, noun: str, plural: str = "") -> str:
    """Return "1 file" or "2 files". `plural` replaces the default plural, `noun` + "s"."""
    return f"{count} {noun if count == 1 else plural or noun + 's'}"
