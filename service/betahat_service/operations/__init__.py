"""The use cases. They own the transactions, and decide what leaves the event loop."""
