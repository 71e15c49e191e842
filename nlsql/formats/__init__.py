"""The files that nlsql reads and writes."""
