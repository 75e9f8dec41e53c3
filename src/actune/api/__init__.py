"""Private, but for the names that `actune` itself gives: the procedures, for a notebook."""
