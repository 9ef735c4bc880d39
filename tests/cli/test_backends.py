import json

from pcabench.studies import backends
from tests.cli.invoke import invoke
from tests.studies import plugins


def test_each_backend_is_listed_with_why_it_cannot_run(capfd, tmp_path, monkeypatch):
    plugins.install(tmp_path, monkeypatch)
    names = ["numpy", "faiss", "cuml", "troubled", "stillborn", "absent"]
    assert set(names) < set(backends.backend_names())
    monkeypatch.setattr(backends, "backend_names", lambda: names)
    ended = invoke(capfd, "backends", "--json")
    listed = json.loads(ended.out)["backends"]
    found = {backend["name"]: backend for backend in listed}
    assert found["numpy"]["available"]
    assert found["troubled"]["available"]
    assert found["faiss"]["tasks"] == ["pca"]
    assert (found["stillborn"]["state"], found["absent"]["state"]) == ("broken", "broken")
    for backend in listed:
        assert backend["available"] != bool(backend["reason"])
        assert ("not installed" in backend["reason"]) == backend["install"].startswith(
            "pip install"
        )

    monkeypatch.setattr(backends, "list_backends", lambda: listed)
    assert "stillborn: OSError: the driver is too old." in invoke(capfd, "backends").out
