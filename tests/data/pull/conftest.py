import pytest

from paperdesk.data.dataset import DataSet
from tests.standins import World, serving


@pytest.fixture
def world(monkeypatch, tmp_path):
    """Three members, on the evening of Tuesday 1 June 2021."""
    with serving(World(["AAA", "BBB", "BRK.B"], now="2021-06-01 17:00"), monkeypatch, tmp_path) as served:
        yield served


@pytest.fixture
def us(workspace):
    return DataSet(workspace, "us")


@pytest.fixture(params=["yahoo", "alpaca"])
def source(request):
    return request.param
