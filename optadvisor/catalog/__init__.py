"""What is known about each optimizer, read from `knowledge/`. Imports no torch."""
