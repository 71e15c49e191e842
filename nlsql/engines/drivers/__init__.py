"""The engines, one in each file. `nlsql.engines.registry` lists them."""
