"""What both commands share: exit codes, errors, and documents in each output format."""
