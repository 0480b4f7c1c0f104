"""What an expression's ``cases.py`` is written with. It knows no expression itself."""
