import subprocess
import sys

import pytest


@pytest.mark.slow
def test_a_command_ends_with_its_own_last_words_and_status():
    code = "from ststorm.startup import own_process; own_process(); import timm; print('out'); raise SystemExit('last')"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.stdout, done.stderr, done.returncode) == ("out\n", "last\n", 1)
