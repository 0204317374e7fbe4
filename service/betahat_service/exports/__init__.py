"""A model as SQL, which predicts with no call to betahat."""
