"""Tells which tables and columns a query reads, from its text and the database's catalog."""
