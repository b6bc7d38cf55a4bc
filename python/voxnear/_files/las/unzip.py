"""A program that writes rows of a LAZ file to standard output: unzip.py PATH BEGIN END BYTES.

LASzip crashes on some damaged files, so it gets a process of its own.
"""

import importlib
import sys

_CHUNK_ROWS = 1 << 15


def main(path: str, begin: int, end: int, record_bytes: int) -> None:
    with open(path, "rb") as file:
        decoder = importlib.import_module("laszip").LasUnZipper(file)
        if begin > 0:
            decoder.seek(begin)
        for at in range(begin, end, _CHUNK_ROWS):
            records = bytearray(min(_CHUNK_ROWS, end - at) * record_bytes)
            decoder.decompress_into(records)
            sys.stdout.buffer.write(records)


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
