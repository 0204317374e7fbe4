"""A model, shown to people."""
