"""Asks a model for labels on the pairs that the gate leaves open."""
