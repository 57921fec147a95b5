"""Lets a safe `torch.load` read NumPy's random state, which every Determined checkpoint holds.

That state is an array of uint32. The usual remedy is to allow NumPy's `ndarray` and `dtype`, but a file can then call
them with any arguments, and make an array of objects whose addresses it chooses. So those names get stand-ins that can
make only arrays of uint32. Whatever a program allows with `add_safe_globals` takes their place.
"""

import functools
import pickle


def _uint32(code: object, *_: object) -> object:
    import numpy

    if code != "u4":
        raise pickle.UnpicklingError(
            "Unsupported NumPy type " + repr(code) + ". If you trust the file, allow numpy.dtype and the class of that"
            " type with `torch.serialization.add_safe_globals`."
        )
    # This is NumPy's one shared instance, which ignores the state that the file gives it next.
    return numpy.dtype("u4")


def _empty_array(*_: object) -> object:
    import numpy

    return numpy.empty(0, "u4")


def _not_callable(*_: object) -> object:
    raise pickle.UnpicklingError("A checkpoint may not call numpy.ndarray.")


@functools.lru_cache(maxsize=1)
def _allowed() -> "dict[str, object]":
    try:
        import numpy
    except ImportError:
        return {}
    return {
        "numpy.dtype": _uint32,
        "numpy.ndarray": _not_callable,
        "numpy.core.multiarray._reconstruct": _empty_array,
        "numpy._core.multiarray._reconstruct": _empty_array,
        # PyTorch sets the state only of allowed classes. A pickle can't name these, since its names end at a newline.
        "array\n": numpy.ndarray,
        "dtype\n": type(numpy.dtype("u4")),
    }


def adjust(module: object) -> None:
    """The public list is a set, in which neither of two entries for one name wins. So this goes beneath it."""
    by_the_program = vars(module).get("_get_user_allowed_globals")
    if by_the_program:
        vars(module)["_get_user_allowed_globals"] = lambda: {**_allowed(), **by_the_program()}
