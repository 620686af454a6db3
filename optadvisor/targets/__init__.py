"""What is tuned: a model file, a script or a framework's objects, and what was understood about it.

`source`, `profile` and `shipping` are plain values and import no torch. The rest runs in a worker.
"""
