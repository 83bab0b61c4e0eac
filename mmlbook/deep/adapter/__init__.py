"""A linear adapter for embeddings that are compared by cosine."""
