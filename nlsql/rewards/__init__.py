"""`Scorer`, which judges candidates as they come, and the reward functions that trainers call."""
