"""Reads other people's gold and prediction files, into questions and answers."""
