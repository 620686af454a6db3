"""Runs on disk: JSON only, so that reading one never executes code."""
