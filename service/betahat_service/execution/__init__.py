"""The one executor: warm worker processes behind a bounded queue."""
