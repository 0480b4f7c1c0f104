"""A pytest plug-in that keeps the tests of the "cuda" back end, and forbids skips."""

from collections.abc import Generator

import pytest

from tools.gpu_check.report import Row


def _needs_only_a_gpu(item: pytest.Item) -> bool:
    parameters = getattr(getattr(item, "callspec", None), "params", {})
    names = {value for value in parameters.values() if isinstance(value, str)}
    on_gpu = "cuda" in names or "real_gpu" in getattr(item, "fixturenames", ())
    return on_gpu and "cython" not in names  # the host need not have built that


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    items[:] = filter(_needs_only_a_gpu, items)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport() -> Generator[
    None, pytest.TestReport, pytest.TestReport
]:
    """A test skips when CUDA cannot start, which must not look like passing."""
    report = yield
    if report.skipped:
        report.outcome, report.longrepr = "failed", f"skipped: {report.longrepr}"
    return report


def pytest_runtest_logreport(report: pytest.TestReport) -> None:
    """Tell of a failure at once, since the time limit may cut off the summary."""
    if report.failed:
        print()
        name, output = report.nodeid.partition("::")[2], report.longreprtext
        Row("tests", name, "FAIL", figures={"output": output[-3000:]}).emit()
