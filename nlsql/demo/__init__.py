"""The example that `nlsql demo` builds. Its SQL is model-written, its labels model-labelled."""
