"""Choosing among fits by how they predict rows that they have not seen."""
