"""What outlives the process: a catalog of rows, and the checksummed files that they point to."""
