"""The fitting procedures that model types share: a solver, then the statistics of its answer."""
