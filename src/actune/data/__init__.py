"""Private. Image sets, and how they are fetched, decoded, split and augmented."""
