"""The command line client, which talks to a running server over HTTP."""
