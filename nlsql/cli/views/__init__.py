"""What each command prints, as text, Markdown or CSV."""
