"""Aggregate awareness for dbt."""

plugins: list[type] = []
