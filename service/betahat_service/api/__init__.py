"""HTTP: thin routes that hold no logic."""
