"""``shadowref.testing`` at work on real libraries.

Install them with ``pip install '.[examples]'``, then run any module from the root
of the checkout, for example ``python -m examples.check_pytorch``.
"""
