"""Replaying PyTorch code as expressions, for ``testing.from_torch``."""
