"""Asks a user's own system a suite's questions: `nlsql run`."""
