"""The mathematics of betahat: arrays in, arrays out. Nothing in this package is public."""
