"""`nlsql init`: the files with which a team starts."""
