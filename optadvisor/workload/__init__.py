"""A model file, or the same names as objects, becomes one Workload: model, batches and loss.

`source` and `profile` are plain values and import no torch. The rest runs in a worker.
"""
