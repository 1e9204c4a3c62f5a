"""`python -m o3d_neuralpcc` is the `neuralpcc` command."""

import sys

from o3d_neuralpcc.cli import script

if __name__ == "__main__":
    sys.exit(script())
