"""The probe on other engines: searched in a SQLite translation, and confirmed on the engine."""
