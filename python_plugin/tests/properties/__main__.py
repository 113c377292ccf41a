"""Compare generated queries with their rewrites. Run in python_plugin/tests:

python -m properties --cases 100000
"""

import argparse
import sys

from properties.run import run

parser = argparse.ArgumentParser(prog="python -m properties", description=__doc__)
parser.add_argument("--cases", type=int, default=100_000)
parser.add_argument("--seed", type=int, default=0, help="of the first world of 100 cases")
parser.add_argument("--postgres", action="store_true", help="rather than DuckDB")
parser.add_argument("--faults", type=int, default=10, help="stop after this many distinct faults")
parser.add_argument("--misses", type=int, default=10, help="show this many reasons for not routing")
args = parser.parse_args()

dialect = "postgres" if args.postgres else "duckdb"
tally = run(
    dialect, args.cases, args.seed, args.faults, lambda text: print(text + "\n", flush=True)
)
for reason, count in tally.reasons.most_common(args.misses):
    print(f"{count} not routed: {reason}\n  {tally.examples[reason]}")
print(f"\n{tally.outcomes.total():,} cases on {dialect}")
for kind, count in tally.outcomes.most_common():
    print(f"{count:9,} {tally.share(kind):6.1%} {kind}")
sys.exit(bool(tally.faults))
