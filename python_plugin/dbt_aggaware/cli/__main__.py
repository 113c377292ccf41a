import sys

from dbt_aggaware.cli import main

sys.exit(main())
