"""From gold and predictions to a frozen snapshot."""
