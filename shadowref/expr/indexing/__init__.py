"""Indexing: an array of integers says which elements to read or to fill."""
