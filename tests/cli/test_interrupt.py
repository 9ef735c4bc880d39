import subprocess
import sys

import pytest

PROGRAM = """
import signal, sys, time
from pcabench.cli import main

class Finalised:
    def __del__(self):
        signal.raise_signal(signal.SIGINT)

def plainly():
    signal.raise_signal(signal.SIGINT)

def in_a_finaliser():
    Finalised()
    time.sleep(60)

def as_a_library_loads():
    try:
        plainly()
    except KeyboardInterrupt:
        raise ImportError("initialization failed") from None

def on_import(event, details):
    if event == "import" and details[0] == "{module}":
        {interrupt}()

signal.signal(signal.SIGINT, signal.default_int_handler)
sys.addaudithook(on_import)
main()
"""


@pytest.mark.parametrize("interrupt", ["plainly", "in_a_finaliser", "as_a_library_loads"])
@pytest.mark.parametrize("module", ["typer", "numpy"])
def test_ctrl_c_ends_the_command_without_a_traceback(module, interrupt, tmp_path):
    program = PROGRAM.format(module=module, interrupt=interrupt)
    command = [sys.executable, "-c", program, "sweep", "digits", "--out", tmp_path / "out"]
    ended = subprocess.run(command, capture_output=True, timeout=50)
    assert (ended.returncode, ended.stdout, ended.stderr) == (130, b"", b"")
