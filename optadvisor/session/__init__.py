"""A run from start to finish, for the command line, the app and the Python API alike."""
