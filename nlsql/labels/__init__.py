"""Labels: how they are joined with a run, configured, and written."""
