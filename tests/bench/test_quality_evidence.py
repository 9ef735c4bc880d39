from bench.scripts import quality_evidence


def test_it_counts_fits_that_stop_short(monkeypatch, capsys):
    def misses():
        quality_evidence.main(["--trials", "4"])
        rows = [line.split("|") for line in capsys.readouterr().out.splitlines()[2:]]
        return {row[1].strip(): int(row[4]) for row in rows}

    monkeypatch.delitem(quality_evidence.TRIALS, quality_evidence.sampled)  # it takes seconds
    assert misses() == {"dense": 0, "sparse": 0, "logistic": 0}
    fit = quality_evidence.fit_logistic
    monkeypatch.setattr(quality_evidence, "fit_logistic", lambda *a: fit(*a, most_iterations=0))
    assert misses()["logistic"] == 4
