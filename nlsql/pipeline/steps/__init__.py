"""Answers one question. Nothing here can reach a gold."""
