"""Calling an implementation, judging its results and shrinking a failure."""
