"""No test can hang, in Python or in compiled code, and Ctrl-C reaches the tests of a background job."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs the signals and threads of POSIX")


def run_test(folder, body, **options):
    """Run one test under the project's settings, with limits of seconds for those of minutes."""
    (folder / "test_one.py").write_text(f"import ctypes, pytest, signal\ndef test_one():\n    {body}\n")
    settings = (
        "-c",
        "pyproject.toml",
        "-p",
        "tests.conftest",
        "-o",
        "timeout=1",
        "-o",
        "faulthandler_timeout=3",
    )
    command = [sys.executable, "-m", "pytest", *settings, "-p", "no:cacheprovider", folder / "test_one.py"]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, **options)


@pytest.mark.parametrize(
    ("body", "report"),
    [
        pytest.param("while True: pass", "from pytest-timeout", id="Python"),
        # Like a kernel that spins, a lock taken twice neither returns to Python nor lets its threads run.
        pytest.param(
            "list(map(ctypes.PyDLL(None).pthread_mutex_lock, [ctypes.create_string_buffer(64)] * 2))",
            "Timeout (0:00:03)!",
            id="compiled code",
        ),
    ],
)
def test_a_test_that_hangs_fails(tmp_path, body, report):
    done = run_test(tmp_path, body)
    assert done.returncode == 1
    assert report in done.stdout + done.stderr


def test_the_gentle_limit_comes_first(pytestconfig):
    assert 0 < float(pytestconfig.getini("timeout")) < float(pytestconfig.getini("faulthandler_timeout"))


def test_ctrl_c_works_where_it_was_ignored(tmp_path):
    body = "pytest.raises(KeyboardInterrupt, signal.raise_signal, signal.SIGINT)"
    done = run_test(tmp_path, body, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_IGN))
    assert done.returncode == 0, done.stdout
