"""Made-up machines whose times follow known laws. Nothing here is measured."""

from dataclasses import dataclass, replace

from pcabench.backends.registry import get_backend
from pcabench.measure.records import Solve
from pcabench.measure.store import save_run
from pcabench.studies.pick.routes import standard_routes
from pcabench.studies.pick.shape import Shape
from tests.measure import made_up

SHAPES = [
    Shape(rows, dims, k, 3)
    for rows in (2_000, 20_000, 200_000)
    for dims, k in ((256, 16), (256, 128), (1024, 64))
]
CARD_BYTES = 16e9


@dataclass(frozen=True)
class Law:
    """Seconds for a product, a byte uploaded and a call, and copies of the input held."""

    product: float
    byte: float = 0.0
    call: float = 1e-3
    startup: float = 1.0
    copies: float = 0.0
    error: float = 1e-5

    def stages(self, shape):
        n, d, k = shape.rows, shape.dims, shape.components
        stages = {
            "upload": 1e-5 + self.byte * shape.bytes,
            "fit": self.call + self.product * n * d * d,
            "transform": self.call / 10 + 2 * self.product * n * d * k,
        }
        if shape.classes:
            stages["train"] = self.call + 500 * self.product * n * k
        return stages

    def seconds(self, shape):
        return sum(self.stages(shape).values())


CPU, SLOW_CPU = Law(4e-12), Law(8e-12, copies=1)
GPU = Law(4e-14, byte=1e-10, call=0.05, startup=4.0)


def cell(name, law, shape):
    backend = get_backend("numpy" if name in ("stranger", "troubled") else name)
    solves = []
    for task in ("pca", "logistic"):
        problem = shape.problem(task)
        options = standard_routes(backend, problem)[0].choice(backend, problem).options
        solves.append(Solve("made-up solver", dict(options), 2, law.error, iterations=20))
    extra = round(shape.score_bytes + law.copies * shape.bytes)
    on_gpu = name in made_up.GPU_BACKENDS
    return replace(
        made_up.cell(name, 1.0, k=shape.components, rows=shape.rows),
        samples={stage: (seconds,) * 3 for stage, seconds in law.stages(shape).items()},
        startup_seconds=law.startup,
        host_peak_bytes=10**6 if on_gpu else extra,
        device_peak_bytes=shape.bytes + extra if on_gpu else None,
        decomposition=solves[0],
        classifier=solves[1] if shape.classes else None,
    )


def runs(laws, shapes=SHAPES, **about):
    found = []
    for shape in shapes:
        run = made_up.run(*(cell(n, law, shape) for n, law in laws.items()), test_rows=0, **about)
        infos = tuple(
            replace(info, facts={**info.facts, "gpu_memory": str(int(CARD_BYTES))})
            if info.device == "gpu"
            else info
            for info in run.backends
        )
        data = replace(run.data, dims=shape.dims, classes=shape.classes or None, dtype=shape.dtype)
        found.append(replace(run, backends=infos, data=data))
    return found


def stored(folder, some):
    for number, run in enumerate(some):
        save_run(run, folder / f"{number}.json")
    return folder
