"""Several specs on one table: which predicts best, and why."""
