"""NCA by mini-batches: an adapter for embeddings, and maps with a hidden layer."""
