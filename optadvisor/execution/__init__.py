"""Where jobs run: this process, local workers or a Ray cluster. Imports no torch."""
