"""The innermost loops, which know nothing of plans or threads."""
