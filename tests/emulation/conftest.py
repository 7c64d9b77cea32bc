import os

import pytest

import pointops


@pytest.fixture(autouse=True)
def emulated():
    if pointops.build_info()["isa"] != "emulated":
        assert not os.environ.get("POINTOPS_EMULATION"), "the emulation was built, but another module loaded"
        pytest.skip("run scripts/emulate_cuda.sh")
