"""A frozen run as typed values, with its one reader and its one writer."""
