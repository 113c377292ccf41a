"""Turns a query log into the rollups that would serve it. `advice.advise` is the way in."""
