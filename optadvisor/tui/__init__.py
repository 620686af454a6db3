"""The walkthrough. It runs no user code and imports no torch: workers do."""
