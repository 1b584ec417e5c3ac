"""The on-disk cache of face crops and embeddings."""
