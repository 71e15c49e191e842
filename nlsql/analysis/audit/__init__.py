"""Checks stored verdicts against today's."""
