"""One file a model type. None imports another."""
