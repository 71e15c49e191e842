"""Explains a run: why it lost, and what a fix could gain."""
