import pytest


@pytest.fixture(params=["cg", "normal", "bicgstab"])
def method(request):
    return request.param
