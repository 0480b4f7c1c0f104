"""The formats of 8 and 4 bits: packing them, and scaling numbers to and from them."""
