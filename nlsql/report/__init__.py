"""The HTML report. Python works out every figure and mark; the scripts only filter and show."""
