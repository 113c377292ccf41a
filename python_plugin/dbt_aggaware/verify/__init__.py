"""Checks by running: rollups against their bases, and rewritten queries against the originals."""
