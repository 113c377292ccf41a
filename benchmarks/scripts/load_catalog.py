"""usage: load_catalog.py CATALOG SQL

Prints the seconds from opening a catalog to the end of a first rewrite, and the peak memory in MB.
"""

import re
import sys
import time
from pathlib import Path

import dbt_aggaware.rewrite.rewriter  # noqa: F401  Importing is not loading.
from dbt_aggaware import Router

start = time.perf_counter()
assert Router.from_catalog(sys.argv[1]).rewrite(sys.argv[2]).rollups
seconds = time.perf_counter() - start
# getrusage would give the peak of the parent, which a child inherits.
(peak,) = re.findall(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())
print(seconds, int(peak) / 1024)
