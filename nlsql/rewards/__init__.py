"""`Scorer`, for verdicts on candidates as they come, and the reward functions that trainers call."""
