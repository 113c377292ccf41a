"""Matches blocks with rollups, and picks the cheapest plan. Needs no dbt and no connection."""
