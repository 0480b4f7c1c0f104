"""Expected values, and how far from them a right result may lie."""
