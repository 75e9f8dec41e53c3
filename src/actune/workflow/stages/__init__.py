"""Private. One module per stage, each with a `run` that loads, calls the core library and saves."""
