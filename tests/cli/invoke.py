"""Call the command in this process."""

from dataclasses import dataclass

import pytest

from pcabench.cli import main


@dataclass(frozen=True)
class Ended:
    code: int
    out: str
    err: str

    def refused(self, cause):
        """Whether it exited 2 with a last line that names the cause, and gave no output."""
        message = self.err[self.err.find("pcabench: ") :]
        return (self.code, self.out, message.count("\n")) == (2, "", 1) and cause in message


def invoke(capfd, *arguments):
    with pytest.raises(SystemExit) as stop:
        main([str(argument) for argument in arguments])
    return Ended(stop.value.code or 0, *capfd.readouterr())
