"""A run's metrics beyond its accuracy."""
