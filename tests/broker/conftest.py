import pytest

from tests.fakes.alpaca import FakeAlpaca


@pytest.fixture
def alpaca():
    with FakeAlpaca("2024-03-01 10:00", 100_000, {"AAPL": 200, "MSFT": 400, "BRK-B": 410}) as fake:
        yield fake


@pytest.fixture
def broker(alpaca):
    return alpaca.broker()
