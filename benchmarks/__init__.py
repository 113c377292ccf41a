"""aggaware's benchmarks. Run `python -m benchmarks --help` in the checkout."""

import sys
from pathlib import Path

CHECKOUT = Path(__file__).parents[1]

# The benchmarks set up projects and servers with the tests' helpers.
sys.path.append(str(CHECKOUT / "python_plugin" / "tests"))
