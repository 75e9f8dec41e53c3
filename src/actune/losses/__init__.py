"""Private. Losses on embeddings, and the table of pretraining methods."""
