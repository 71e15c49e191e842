"""A project's settings, in pyproject.toml or nlsql.toml."""
