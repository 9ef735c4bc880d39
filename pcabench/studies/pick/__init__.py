"""Which backend for N x D at k, from a cost model that is fitted to measurements."""

from pcabench.studies.pick.study import pick

__all__ = ["pick"]
