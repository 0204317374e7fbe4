"""Numerical methods over row blocks. They know no model type, and no column by name."""
