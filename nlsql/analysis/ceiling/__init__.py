"""Prices a fix: rewrites a run's predictions, runs them again, and counts what moved."""
