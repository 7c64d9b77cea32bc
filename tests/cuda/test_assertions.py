"""Bad values on the device trip an assertion. That ends CUDA for a process, so each call gets its own."""

import re
import subprocess
import sys

import pytest

from tests.cuda.bad_values import BAD_CALLS, complaint

pytestmark = pytest.mark.cuda_only


@pytest.mark.parametrize("name", BAD_CALLS)
def test_bad_values(request, name):
    command = [sys.executable, "-m", "tests.cuda.bad_values", name]
    result = subprocess.run(command, cwd=request.config.rootpath, capture_output=True, text=True)
    assert result.returncode != 0
    assert re.search(complaint(name), result.stdout + result.stderr)
    assert "device-side assert" in result.stderr
