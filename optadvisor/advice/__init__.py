"""The race, the ranking and the recommendation. No torch: it asks for trials and is told their curves."""
