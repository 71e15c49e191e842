"""Runs queries on a Dask cluster."""
