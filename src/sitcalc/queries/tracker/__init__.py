"""Belief that follows a history as it happens.

A `tracker` keeps a `log` of its actions. Its `reach` says which fluents it carries. Where a Kalman
filter can keep up with the actions, that `follower` goes first, and the sweep that vouches for the
answers catches up only when it is asked.
"""

from sitcalc.queries.tracker.tracker import Tracker

__all__ = ["Tracker"]
