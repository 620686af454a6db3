"""A trial becomes a curve.

`values` and `recipe` import no torch. The rest runs in a worker.
"""
