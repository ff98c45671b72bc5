"""Records each contestant beside the error it reached. `--publish` writes them into docs/."""

from collections import defaultdict

import pytest
from publishing import Section, publish

SECTIONS = defaultdict(Section)


def pytest_addoption(parser):
    parser.addoption("--publish", action="store_true", help="rewrite docs/benchmarks.md")


@pytest.fixture
def record(request):
    """record(work, who, seconds, error)"""
    return SECTIONS[request.module.__doc__].record


@pytest.fixture
def report(request):
    """report(label, value): a figure that is not a time."""
    return SECTIONS[request.module.__doc__].figures.__setitem__


@pytest.fixture
def race(benchmark, record):
    """race(work, who, run, error): time `run`, then judge what it returned with `error`."""

    def timed(work, who, run, error=None, *, rounds=5, setup=None):
        benchmark.group = work
        result = benchmark.pedantic(run, setup=setup, rounds=rounds)
        reached = error(result) if error else None
        benchmark.extra_info.update(who=who, error=reached)
        record(work, who, benchmark.stats.stats.median, reached)
        return result

    return timed


def pytest_runtest_makereport(item, call):
    if call.excinfo and call.excinfo.errisinstance(pytest.skip.Exception):
        SECTIONS[item.module.__doc__].not_run[call.excinfo.value.msg.partition("\n")[0]] += 1


def pytest_terminal_summary(terminalreporter, exitstatus, config):
    texts = [section.markdown(method) for method, section in SECTIONS.items()]
    terminalreporter.write_line("\n".join(texts))
    if config.getoption("publish") and not exitstatus:
        publish(texts)
