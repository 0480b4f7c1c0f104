"""Reductions: sums, maxima and minima along whole axes."""
