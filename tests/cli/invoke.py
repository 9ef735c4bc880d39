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
        """Whether it exited 2 with one line that names the cause, and printed nothing else."""
        return (self.code, self.out, self.err.count("\n")) == (2, "", 1) and cause in self.err


def invoke(capfd, *arguments):
    with pytest.raises(SystemExit) as stop:
        main([str(argument) for argument in arguments])
    return Ended(stop.value.code or 0, *capfd.readouterr())
