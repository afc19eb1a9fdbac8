"""Attention: two products with a softmax between them, run as one pass that stores no matrix of scores."""
