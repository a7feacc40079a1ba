import pytest
from control_plane import ControlPlane
from fixtures import tandem

__all__ = ["tandem"]


@pytest.fixture(scope="session")
def plane(tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("plane")) as plane:
        yield plane
