"""Arrays that run NumPy's functions, and refuse what CuPy's would refuse.

They also refuse what CuPy would do only by waiting for the device or by uploading unasked.
"""

import inspect
import threading
from functools import cache

import cupy
import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

GUARD = 256
_RUBBISH = 0xA5
_METHODS = {"astype", "copy", "max", "min", "reshape", "sum", "take", "transpose", "view"}
_ATTRIBUTES = {"dtype", "ndim", "shape", "size"}


class _Current(threading.local):
    """As in CUDA, a new thread is on GPU 0 and on the stream that all threads share, and has no context."""

    device, context, own_streams = 0, None, 0


current = _Current()


class DeviceArray(NDArrayOperatorsMixin):
    def __init__(self, data, guarded=None):
        self.data, self.device, self._guarded = np.asarray(data), current.device, guarded

    @classmethod
    def empty(cls, shape, dtype):
        """Memory that starts as rubbish and has a guard at each end, which no kernel may change."""
        raw = np.full(int(np.prod(shape)) * np.dtype(dtype).itemsize + 2 * GUARD, _RUBBISH, np.uint8)
        return cls(raw[GUARD:-GUARD].view(dtype).reshape(shape), raw)

    @classmethod
    def of(cls, array):
        copy = cls.empty(array.shape, array.dtype)
        copy.data[...] = array
        return copy

    def intact(self):
        return self._guarded is None or (np.r_[self._guarded[:GUARD], self._guarded[-GUARD:]] == _RUBBISH).all()

    def get(self, out=None):
        if out is None:
            return unwrapped(self).copy()
        assert out.dtype == self.dtype and out.shape == self.shape
        out[...] = unwrapped(self)
        return out

    def __getattr__(self, name):
        if name in _ATTRIBUTES:
            return getattr(self.data, name)
        if name not in _METHODS:
            raise AttributeError(name)
        return lambda *arguments, **options: _call(getattr(unwrapped(self), name), arguments, options)

    def __len__(self):
        return len(self.data)

    def __iter__(self):
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index):
        return DeviceArray(unwrapped(self)[unwrapped(index)], self._guarded)

    def __setitem__(self, index, value):
        unwrapped(self)[unwrapped(index)] = unwrapped(value)

    def __array_ufunc__(self, ufunc, method, *inputs, out=()):
        assert method == "__call__"
        result = _flushed(ufunc(*map(_flushed, unwrapped(inputs))))
        assert result.dtype.char in _result_types(ufunc.__name__)
        if not out:
            return DeviceArray(result)
        np.copyto(unwrapped(out[0]), result, casting="same_kind")
        return out[0]

    def __array_function__(self, function, types, arguments, options):
        _signature(function.__name__).bind(*arguments, **options)
        return _call(function, arguments, options)

    def _refuse(self, *arguments, **options):
        raise TypeError("a device array was converted implicitly; use .get()")

    __array__ = __bool__ = __int__ = __float__ = __index__ = _refuse


def unwrapped(value):
    """`value` with NumPy's arrays in place of those of the current device. It may hold no others."""
    if isinstance(value, DeviceArray):
        if value.device != current.device:
            raise ValueError(f"an array of GPU {value.device} was used while GPU {current.device} was current")
        return value.data
    if isinstance(value, np.ndarray):
        raise TypeError("a host array was mixed with device arrays")
    return type(value)(map(unwrapped, value)) if isinstance(value, list | tuple) else value


def _call(function, arguments, options):
    return DeviceArray(function(*unwrapped(arguments), **{name: unwrapped(each) for name, each in options.items()}))


def _flushed(value):
    """CuPy compiles with -ftz=true."""
    if getattr(value, "dtype", None) != np.float32:
        return value
    return value * (np.abs(value) >= np.finfo(np.float32).smallest_normal)


@cache
def _signature(name):
    return inspect.signature(getattr(cupy, name))


@cache
def _result_types(name):
    return {loop[-1] for loop in getattr(cupy, name).types}
