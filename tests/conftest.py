"""In CI, a test that does not run is a failure: one that skips, and any in a file that pytest did not collect."""

import gc
import os
import re
from pathlib import Path

import pytest


def pytest_configure(config):
    gc.set_threshold(50_000)  # at the default of 700, collecting takes a tenth of the time of compiling
    is_xdist_worker = hasattr(config, "workerinput")  # the main process gets all their reports
    if os.environ.get("CI") and not is_xdist_worker:
        config.pluginmanager.register(EveryTestRuns(config))


def pytest_collection_modifyitems(items):
    """The kernels' tests fill the cache for the others, and are too long to leave to one worker at the end."""
    items.sort(key=lambda item: item.path.name != "test_kernels.py")


def pytest_collection_finish():
    gc.freeze()  # or each full collection would go through every library and test again


class EveryTestRuns:
    def __init__(self, config):
        self.config = config
        self.files = set()
        self.faults = []

    def pytest_collectreport(self, report):
        if report.skipped:
            self.faults.append(f"{report.nodeid} was skipped")

    def pytest_runtest_logreport(self, report):
        self.files.add(report.nodeid.partition("::")[0])
        self.pytest_collectreport(report)

    def pytest_sessionfinish(self, session):
        if self.config.args_source != pytest.Config.ArgsSource.ARGS and not self.config.option.collectonly:
            files = {path.relative_to(self.config.rootpath).as_posix() for path in files_with_tests()}
            self.faults += [f"{file} was not run" for file in sorted(files - self.files)]
        if self.faults and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter):
        for fault in self.faults:
            terminalreporter.write_line(f"FAILED in CI: {fault}", red=True)


def files_with_tests():
    """By their contents too, since a misnamed file is never collected."""
    for path in Path(__file__).parent.rglob("*.py"):
        if path.name.startswith("test_") or re.search(r"^\s*def test_", path.read_text("utf-8"), re.M):
            yield path
