"""Entry point for `python -m simstrata`."""

import sys

from simstrata.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
