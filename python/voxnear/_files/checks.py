"""Checks of what a header claims against what its file holds."""

from voxnear._core import FormatError


def check_holds(claimed: int, what: str, held: int) -> None:
    """Refuses a header that claims more than its file holds. Call it before allocating."""
    if claimed > held:
        raise FormatError(
            f"the file is cut: its header gives {claimed} {what}, but it holds {max(held, 0)}"
        )


def check_nothing_left(
    rest: bytes | memoryview, record_bytes: int, claimed: int, what: str
) -> None:
    """Refuses a file with a record or more after the last that its header gives. Padding may
    follow."""
    if len(rest) >= record_bytes and bytes(rest).strip(b"\0\x1a \t\r\n"):
        raise FormatError(
            f"its header gives {claimed} {what}, but {len(rest)} more bytes follow them;"
            " the header is wrong, or its writer was not closed"
        )
