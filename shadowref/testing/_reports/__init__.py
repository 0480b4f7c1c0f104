"""Describing what a run covered, or why it failed."""
