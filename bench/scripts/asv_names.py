"""An asv plug-in that keeps the host's name and the interpreter's path out of the results.

asv has no setting for either, so this replaces the two places where it makes those names.
"""

import hashlib
import re
import shutil
import subprocess

from asv.environment import ExistingEnvironment
from asv.machine import Machine

from pcabench.measure.machine import describe_machine


def _cards() -> str:
    if not shutil.which("nvidia-smi"):
        return ""
    query = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]
    done = subprocess.run(query, capture_output=True, text=True, check=False)
    return "" if done.returncode else ", ".join(dict.fromkeys(done.stdout.splitlines()))


def _named_for_hardware(machine_name: str | None = None, **_: object) -> Machine:
    found, cards, machine = describe_machine(), _cards(), Machine()
    hardware = re.sub(r"\W+", "-", f"{found.cpu} {found.cores} cores {cards}".lower()).strip("-")
    vars(machine).update(
        machine=machine_name or hardware,
        os=found.system.split()[0],
        arch=found.system.split()[-1],
        cpu=found.cpu,
        num_cpu=str(found.cores),
        ram=f"{found.memory_gib}GB",
        **({"gpu": cards} if cards else {}),
    )
    return machine


def _python_version(environment: ExistingEnvironment) -> str:
    return environment.run(["-c", "import sys; print(*sys.version_info[:2], sep='.')"]).strip()


def setup() -> None:
    start = ExistingEnvironment.__init__

    def start_unnamed(self: ExistingEnvironment, *arguments: object) -> None:
        start(self, *arguments)
        self._python = _python_version(self)

    def name(self: ExistingEnvironment) -> str:
        """The digest keeps two environments from sharing a file."""
        digest = hashlib.sha256(self._executable.encode()).hexdigest()[:6]
        return f"existing-py{self.python}-{digest}"

    Machine.load = staticmethod(_named_for_hardware)
    ExistingEnvironment.__init__, ExistingEnvironment.name = start_unnamed, property(name)
