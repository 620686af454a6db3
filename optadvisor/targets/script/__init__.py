"""Untouched training scripts, and the objects of the frameworks that they use.

`facts` imports no torch. The rest runs inside the user's own program.
"""
