"""The report's plots. Importing matplotlib is slow, so only a fit process imports these."""
