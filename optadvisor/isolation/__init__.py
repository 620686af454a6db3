"""Running a user's program so that it changes none of their files and tells no tracker.

The parent holds a `Scratch`, and its child calls `enter` before anything else.
"""

from optadvisor.isolation.layer import describe, enter, name_inside
from optadvisor.isolation.refusals import Undivertible, explain
from optadvisor.isolation.scratch import Scratch, sweep

__all__ = ["Scratch", "Undivertible", "describe", "enter", "explain", "name_inside", "sweep"]
