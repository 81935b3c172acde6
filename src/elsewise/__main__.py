"""`python -m elsewise` is the command line."""

import sys

from elsewise.app.cli import main

if __name__ == "__main__":
    sys.exit(main())
