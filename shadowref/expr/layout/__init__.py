"""Layout: the same elements, rearranged, cut, joined, padded or repeated."""
