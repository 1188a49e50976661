"""Runs pg_cbo_compare from a checkout."""

import sys

from compare.command import main

if __name__ == "__main__":
    sys.exit(main())
