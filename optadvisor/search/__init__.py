"""Which probes next: it asks for trials, and is told their curves."""
