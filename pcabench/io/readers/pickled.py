"""Formats that run code when they are loaded. Each is refused, with a line that converts it."""

from typing import NoReturn

from pcabench.errors import InputError
from pcabench.io.file import File

_PANDAS = "pd.DataFrame(pd.read_pickle({})).to_parquet('plain.parquet')"
_TORCH = "np.save('plain.npy', torch.load({}, weights_only=True).float().numpy(force=True))"
CONVERSIONS = {
    **dict.fromkeys((".pkl", ".pickle", ".p"), _PANDAS),
    **dict.fromkeys((".pt", ".pth", ".ckpt"), _TORCH),
    ".joblib": "np.save('plain.npy', joblib.load({}))",
}


def refuse_pickle(file: File) -> NoReturn:
    raise refusal(file, CONVERSIONS.get(file.suffix, _PANDAS))


def refusal(file: File, conversion: str) -> InputError:
    return InputError(
        f"{file.name} holds pickled Python objects, and loading those can run code. If you trust "
        f"it, convert it: {conversion.replace('{}', repr(file.name), 1)}"
    )
