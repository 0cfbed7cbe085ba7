import pytest

import canopy
from programs.gauge_files import open_gauge
from tests.programs.formats.gauge.fields import random_links


@pytest.fixture(scope="session")
def links():
    """Links that no exchange of axes leaves alike."""
    field = random_links((2, 4, 2, 6))
    field.flags.writeable = False
    return field


@pytest.fixture(scope="session")
def opened(tmp_path_factory):
    """Opens the given bytes, under a name that says nothing of their format."""
    path = tmp_path_factory.mktemp("gauge") / "configuration"

    def open_bytes(data):
        path.unlink(missing_ok=True)
        path.write_bytes(data)
        return open_gauge(path)

    return open_bytes


@pytest.fixture(scope="session")
def refusal(opened):
    """The message with which the given bytes are refused."""

    def message(data):
        with pytest.raises(canopy.CanopyError, match=r"^Cannot read .*configuration: ") as error:
            opened(data)
        return str(error.value)

    return message
