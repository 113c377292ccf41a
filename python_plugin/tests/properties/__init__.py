"""Generates data, rollups and queries, and checks that no rewrite changes an answer."""
