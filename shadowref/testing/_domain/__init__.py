"""From what a user names and pins to the cases that are drawn."""
