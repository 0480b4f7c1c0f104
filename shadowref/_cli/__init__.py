"""The ``shadowref`` command."""
