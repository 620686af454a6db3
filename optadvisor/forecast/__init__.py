"""A prior and the probes so far become a prediction of the full run. Pure."""
