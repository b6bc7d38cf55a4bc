"""Keeps the text in a CSV text: an apostrophe goes before any that a spreadsheet would change."""

import re

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
_KINDS = [
    r"\s*[-=+@].*|[\t\r].*",  # a formula
    r"(?![1-9]\d{0,14}\Z|0\Z)[\s.,($€£]*\d[\d\W]*(e[-+]?\d+|[ap]m)?",  # printed in another way
    rf"\d+\W?{_MONTH}(\W?\d+)?|{_MONTH}\W?\d[\d\W]*",  # a date
    r"true|false|#?n/?a|null|none|nan|inf(inity)?|#[a-z/0]+[!?]",  # a value, or the lack of one
]
_AT_RISK = re.compile(f"'*({'|'.join(_KINDS)})", re.S | re.I)


def guard(text: str) -> str:
    return "'" + text if _AT_RISK.fullmatch(text) else text


def unguard(text: str) -> str:
    return text[1:] if text.startswith("'") and _AT_RISK.fullmatch(text) else text
