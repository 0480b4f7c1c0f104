"""Products: matrix products and convolutions, which are sums of products."""
