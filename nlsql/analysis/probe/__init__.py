"""Finds matches that are luck. The search itself is in Rust."""
