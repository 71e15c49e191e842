"""Copies a SQLite database into another engine."""
