"""Whether what a catalog says still holds in the warehouse. docs/freshness.md has the rules."""

from dbt_aggaware.warehouse.freshness.check import Freshness

__all__ = ["Freshness"]
