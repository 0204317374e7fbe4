"""What a report plots, worked out from a stored model alone."""
