"""Trials of an untouched script, or of a framework's objects: the user's own program with one thing changed.

`jobs` starts it in a child process (`processes`), where a `harness` follows it: a `survey` to understand it,
or a `probe` to measure it. `stand_in` is the thing changed, and `real_run` and `objects` put that in for good.
"""
