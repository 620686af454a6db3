"""A result as a settings file, a report or text."""
