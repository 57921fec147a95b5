"""Keeps a checkpoint's trial_state.pkl from running code. It holds only counters, and Determined unpickles it whole."""

import pickle
import types


class _PlainValues(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> object:
        raise pickle.UnpicklingError("A trial's state holds only numbers, and this one names " + module + "." + name)


def adjust(module: object) -> None:
    safe = types.SimpleNamespace(**vars(pickle))
    safe.load = lambda file: _PlainValues(file).load()
    vars(module)["pickle"] = safe
