"""Finds gold queries that are likely to be wrong. A parser suspects; the data confirms."""
