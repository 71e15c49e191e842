"""SQL as text: parsing and editing it, telling whether it writes, and finding it in a reply."""
