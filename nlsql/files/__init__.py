"""Files on disk: writes that are whole or absent, checksums, and TOML."""
