"""`python -m exactloss`."""

import sys

from exactloss.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
