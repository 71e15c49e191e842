"""Runs SQL: the engines, the cache, and the sweep that joins them."""
