"""The betahat service. Its HTTP API, command line and settings are public; its modules are not."""
