import pytest
from hypothesis import settings

import fastrev as fr
from fastrev._kernels.common import cpu
from fastrev._utils.threads import ThreadPool

settings.register_profile("quick", max_examples=60, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(params=cpu.available())
def instruction_set(request):
    before = cpu.selected()
    cpu.select(request.param)
    yield request.param
    cpu.select(before)


@pytest.fixture
def team():
    with ThreadPool(3) as threads:
        yield threads


@pytest.fixture(scope="session")
def small():
    """Train, validation and test rows that any model fits in a moment."""
    return fr.synthetic_reviews(1500, 80, 60, words_per_review=12).split()


def pytest_make_parametrize_id(val, argname):
    """A file's content stays out of test ids: an archive holds the time, and workers must agree."""
    is_content = isinstance(val, bytes) or (isinstance(val, str) and len(val) > 100)
    return argname if is_content else None
