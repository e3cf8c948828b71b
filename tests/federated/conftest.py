import pytest
from parties import Deployment


@pytest.fixture
def deployment():
    started = Deployment()
    yield started
    started.stop()
    for process in started.processes:
        assert "Traceback" not in process.said()
