"""Turns what users send (JSON, CSV, Parquet) into the core's tables."""
