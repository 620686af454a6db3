"""A model file, or the same names as objects, becomes one Workload: model, batches and loss."""
