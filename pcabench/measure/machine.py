"""Describe the machine and the software, without naming the host, the user or any path."""

import os
import platform
import re
import subprocess
import sys
from dataclasses import dataclass
from importlib import import_module, metadata
from pathlib import Path

import psutil
from threadpoolctl import threadpool_info

from pcabench.measure.typed_json import Count, Size
from pcabench.runtime.threads import cpu_count


@dataclass(frozen=True)
class Machine:
    cpu: str
    cores: Size
    memory_gib: Count
    system: str
    python: str


def describe_machine() -> Machine:
    return Machine(
        cpu=_cpu_name(),
        cores=cpu_count(),
        memory_gib=round(psutil.virtual_memory().total / 2**30),
        system=f"{platform.system()} {platform.machine()}",
        python=platform.python_version(),
    )


def _cpu_name() -> str:
    if sys.platform == "darwin":
        return subprocess.check_output(
            ["sysctl", "-n", "machdep.cpu.brand_string"], text=True
        ).strip()
    fields = dict(re.findall(r"^(.+?)\s*: (.+)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    name = fields.get("model name", platform.machine())
    if not re.search(r"\d", name) and "cpu family" in fields:  # virtual machines hide the model
        name += f" (family {fields['cpu family']}, model {fields['model']})"
    return name


def versions(modules: tuple[str, ...]) -> dict[str, str]:
    found = {name: str(getattr(import_module(name), "__version__", "unknown")) for name in modules}
    if "sklearnex" in found:  # its own attribute is a placeholder, the same in every release
        found["sklearnex"] = metadata.version("scikit-learn-intelex")
    return found


def blas_kernels() -> str:
    """Each BLAS in this process with the kernel that it chose, which can halve its speed."""
    found = {
        " ".join(
            str(pool[key]) for key in ("internal_api", "version", "architecture") if pool.get(key)
        )
        for pool in threadpool_info()
        if pool["user_api"] == "blas"
    }
    forced = " (forced by OPENBLAS_CORETYPE)" if os.environ.get("OPENBLAS_CORETYPE") else ""
    return ", ".join(sorted(found)) + forced


def anonymous(message: str) -> str:
    """An error's text, short and without paths, host or user, since result files get shared."""
    text = " ".join(message.split())
    text = re.sub(r"(?<![\w.:/])(?:/[^/\s'\"():,]+)+/([^/\s'\"():,]*)", r"\1", text)
    for name, stand_in in ((platform.node(), "<host>"), (Path.home().name, "<user>")):
        if name not in ("", "root"):  # that one names nobody, and turns up in mathematics
            text = re.sub(rf"(?<!\w){re.escape(name)}(?!\w)", stand_in, text)
    return text if len(text) <= 300 else text[:297] + "..."
