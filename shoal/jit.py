"""Decorators that compile numeric loops with numba. No other module uses numba or llvmlite.

The disk cache, `lean_kernel` and `prefetch` rely on numba's internals, so pyproject.toml fixes its minor
version. If one of them is missing, kernels fall back to plain `njit`: they return the same results, but each
process compiles them again. `njit(cache=True)` is no substitute, because it keeps outdated callees.
"""

import contextlib
import functools
import hashlib
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, override

import numba
from numba.extending import intrinsic, is_jitted

try:
    from llvmlite import ir
    from numba.core.caching import FunctionCache, NullCache
    from numba.core.cpu import CPUContext, CPUTargetOptions
    from numba.core.runtime import rtsys
except ImportError:
    FunctionCache = NullCache = object  # type: ignore[assignment, misc]
    _HAS_INTERNALS = False
else:
    _HAS_INTERNALS = all(
        hasattr(owner, attribute)
        for owner, attribute in [
            (CPUContext, "make_array"),
            (CPUTargetOptions, "_nrt"),
            (CPUTargetOptions, "no_cfunc_wrapper"),
            (FunctionCache, "_index_key"),
            (FunctionCache, "_load_overload"),
            (rtsys, "initialize"),
        ]
    )

CACHE_LINE_BYTES = 64  # bytes
# These fastmath flags let LLVM vectorise sums, and preserve the semantics of infinities and NaN.
_FAST_MATH_FLAGS = {"reassoc", "contract", "nsz", "arcp"}
_PUBLIC_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": _FAST_MATH_FLAGS}


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Return `function` as a kernel: it is compiled at its first call, cached on disk, and releases the GIL.

    The cache is in the first writable of NUMBA_CACHE_DIR, the source's `__pycache__` and the user's cache
    directory. If none is writable, each process compiles the kernel again. Indices are not bounds-checked,
    and division by zero follows numpy's rules.

    Import the kernels and constants of other modules by name (`from module import name`), or a change in them
    does not invalidate the cache. Write reductions as loops: loading a kernel that calls `argmax`, `sum` or
    the like imports SciPy's linear algebra, which takes 0.1 s.
    """
    return _build_dispatcher(function)


def lean_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Return `function` as a `kernel` without reference counting, so its slices and calls have no overhead.

    `function` must not allocate or return an array.
    """
    return _build_dispatcher(function, _nrt=False)


def _build_dispatcher[Function: Callable[..., Any]](function: Function, **private_options: Any) -> Function:
    if not _HAS_INTERNALS:
        return numba.njit(**_PUBLIC_OPTIONS)(function)
    options: dict[str, Any] = _PUBLIC_OPTIONS | {"no_cfunc_wrapper": True} | private_options
    dispatcher: Any = numba.njit(**options)(function)
    try:
        dispatcher._cache = _DiskCache(function)
    except RuntimeError, AttributeError:  # no directory is writable, or the cache lacks a private attribute
        dispatcher._cache = _NoCache()
    return dispatcher


def _build_prefetch_intrinsic(_typing_context: Any, array: Any, offset: Any) -> Any:
    """Return the signature and the code generator of `prefetch`."""

    def generate_code(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        byte_pointer, int32 = ir.IntType(8).as_pointer(), ir.IntType(32)
        data = context.make_array(array)(context, builder, arguments[0]).data
        function_type = ir.FunctionType(ir.VoidType(), [byte_pointer, int32, int32, int32])
        llvm_prefetch = builder.module.declare_intrinsic("llvm.prefetch", [byte_pointer], function_type)
        address = builder.gep(builder.bitcast(data, byte_pointer), [arguments[1]])
        # 0: for reading; 3: into every cache level; 1: into the data cache.
        builder.call(llvm_prefetch, [address, int32(0), int32(3), int32(1)])

    return numba.void(array, numba.int64), generate_code


def _skip_prefetch(array: Any, offset: int) -> None:
    """Do nothing. A prefetch is only a hint, so omitting it changes no result."""


# In a kernel, `prefetch(array, offset)` starts to load the byte at `offset` of `array` into the CPU cache.
# An offset outside the array is harmless.
prefetch: Any = intrinsic(_build_prefetch_intrinsic) if _HAS_INTERNALS else kernel(_skip_prefetch)


@functools.cache
def _print_compilation_notice() -> None:
    print("Compiling Shoal's inner loops, which a new install does once.", file=sys.stderr, flush=True)


def _iterate_dependencies(function: Any) -> Iterator[object]:
    """Yield all that is compiled into `function`: its bytecode, its constants, and those of its callees."""
    code = function.__code__
    yield code.co_code, code.co_names, [value for value in code.co_consts if isinstance(value, int | float)]
    for name in code.co_names:
        value = function.__globals__.get(name)
        if is_jitted(value) and name != function.__name__:
            yield from _iterate_dependencies(value.py_func)
        elif isinstance(value, int | float | bytes) or hasattr(type(value), "tolist"):
            yield value.tolist() if hasattr(value, "tolist") else value


class _DiskCache(FunctionCache):
    """A cache whose key covers a kernel's dependencies. numba's own checks only the kernel's source file."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._function = function
        self._index_path = Path(self._cache_file._index_path)

    @override
    def _index_key(self, sig: Any, codegen: Any) -> Any:
        digest = hashlib.sha256(repr(list(_iterate_dependencies(self._function))).encode()).hexdigest()
        return super()._index_key(sig, codegen), digest

    @override
    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # The base method first imports all that compilation needs, including scipy, which takes almost 1 s.
        rtsys.initialize(target_context)
        overload = self._load_overload(sig, target_context)
        if overload is None:
            _print_compilation_notice()
        return overload

    @override
    def save_overload(self, sig: Any, data: Any) -> None:
        try:
            super().save_overload(sig, data)
        except OSError:  # after a failed write, such as to a full disk, the next process compiles again
            # numba writes the index first and reuses file names, so the index may now point to outdated code.
            with contextlib.suppress(OSError):
                self._index_path.unlink()


class _NoCache(NullCache):
    """Stores nothing, and prints the compilation notice."""

    @override
    def load_overload(self, sig: Any, target_context: Any) -> None:
        _print_compilation_notice()
