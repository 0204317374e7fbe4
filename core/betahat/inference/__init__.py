"""How sure a fit is: covariances, tests, influence, and the warnings that follow from them."""
