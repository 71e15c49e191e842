"""The reference text-to-SQL pipeline. It needs the `pipeline` extra, and never sees a gold."""
