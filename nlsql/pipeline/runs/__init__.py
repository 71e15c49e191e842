"""Holds the gold, asks the pipeline for answers, and freezes them."""
