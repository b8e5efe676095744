from contextlib import ExitStack

import pytest

from tests.rig import AlpacaRig, TwinRig


def rig_maker(kind, home):
    with ExitStack() as stack:
        yield lambda *args, **kwargs: stack.enter_context(kind(home, *args, **kwargs))


@pytest.fixture
def on_alpaca(home):
    yield from rig_maker(AlpacaRig, home)


@pytest.fixture
def on_twin(home):
    yield from rig_maker(TwinRig, home)


@pytest.fixture(params=[TwinRig, AlpacaRig], ids=["twin", "alpaca"])
def on_either(request, home):
    yield from rig_maker(request.param, home)
