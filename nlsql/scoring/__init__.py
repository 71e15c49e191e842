"""Judges frozen runs, with no database."""
