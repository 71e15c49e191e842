"""What every caller of another service needs: a model's provider, or a user's own system."""
