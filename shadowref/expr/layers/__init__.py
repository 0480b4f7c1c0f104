"""Layers: norms, softmax, attention and losses, with their gradients."""
