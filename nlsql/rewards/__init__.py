"""`Scorer`: verdicts on candidates as they come, with no files."""
