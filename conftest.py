"""Lets the examples in docstrings use ``np`` and ``sr`` without importing them."""

import numpy as np
import pytest

import shadowref as sr

#: Collecting imports every module. These have no examples, and need PyTorch.
collect_ignore = ["shadowref/_pytorch"]


@pytest.fixture(autouse=True, scope="session")
def _doctest_names(doctest_namespace):
    doctest_namespace.update(np=np, sr=sr)
