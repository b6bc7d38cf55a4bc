"""Keeps the text in a CSV text: an apostrophe goes before any that a spreadsheet would change."""

import re

# A formula, or digits that it would take for a date or a number and print in another way.
_AT_RISK = re.compile(r"'*(\s*[-=+@].*|[\t\r].*|(?![1-9]\d{0,14}\Z|0\Z)\d[\d\W]*([eE]\d+)?)", re.S)


def guard(text: str) -> str:
    return "'" + text if _AT_RISK.fullmatch(text) else text


def unguard(text: str) -> str:
    return text[1:] if text.startswith("'") and _AT_RISK.fullmatch(text) else text
