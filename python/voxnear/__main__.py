"""`python -m voxnear` is the command line."""

import sys

from voxnear.cli import main

if __name__ == "__main__":
    sys.exit(main())
