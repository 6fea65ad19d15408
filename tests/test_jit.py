import os
import subprocess
import sys

import numba
import numpy as np
import pytest

from shoal.jit import kernel, lean_kernel, prefetch

CALLEE_SOURCE = "from shoal.jit import kernel\n@kernel\ndef inner(x):\n    return x + {}\n"
CALLER_SOURCE = """
from shoal.jit import kernel
from callee import inner
@kernel
def outer(x):
    return inner(x)
print(outer(1))
"""


def run_caller(directory, **variables):
    """Run caller.py in `directory`, and return its output and the number of compilation notices."""
    environment = os.environ | {"NUMBA_CACHE_DIR": ""} | variables
    process = subprocess.run(
        [sys.executable, directory / "caller.py"], capture_output=True, text=True, env=environment
    )
    return process.stdout.strip(), process.stderr.count("Compiling")


def test_kernel_is_cached_and_recompiled_only_when_a_callee_changes(tmp_path):
    (tmp_path / "caller.py").write_text(CALLER_SOURCE)
    (tmp_path / "callee.py").write_text(CALLEE_SOURCE.format(1))
    assert run_caller(tmp_path) == ("2", 1)
    assert run_caller(tmp_path) == ("2", 0)
    (tmp_path / "callee.py").write_text(CALLEE_SOURCE.format(50))
    assert run_caller(tmp_path) == ("51", 1)


def test_kernel_runs_when_no_cache_directory_is_writable(tmp_path):
    (tmp_path / "caller.py").write_text(CALLER_SOURCE)
    (tmp_path / "callee.py").write_text(CALLEE_SOURCE.format(1))
    cache_path = tmp_path / "__pycache__"
    cache_path.touch()  # unlike permissions, a file at the directory's path also blocks root
    assert run_caller(tmp_path, HOME=str(cache_path), XDG_CACHE_HOME=str(cache_path)) == ("2", 1)


def test_kernel_runs_and_leaves_no_outdated_cache_when_the_disk_is_full(tmp_path):
    limit_file_size = (
        "import os, resource\n"
        "if size := int(os.environ.get('MAX_FILE_SIZE', 0)):\n"
        "    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))\n"
    )
    (tmp_path / "caller.py").write_text(limit_file_size + "from callee import inner\nprint(inner(1))\n")
    (tmp_path / "callee.py").write_text(CALLEE_SOURCE.format(1))
    assert run_caller(tmp_path) == ("2", 1)
    [index_size], [code_size] = (
        [path.stat().st_size for path in tmp_path.rglob(pattern)] for pattern in ("*.nbi", "*.nbc")
    )
    assert index_size < code_size
    (tmp_path / "callee.py").write_text(CALLEE_SOURCE.format(50))
    assert run_caller(tmp_path, MAX_FILE_SIZE=str((index_size + code_size) // 2)) == ("51", 1)
    assert run_caller(tmp_path) == ("51", 1)


def test_kernel_loads_from_the_cache_without_importing_scipy_linalg(tmp_path):
    (tmp_path / "caller.py").write_text(CALLER_SOURCE + "import sys\nprint('scipy.linalg' in sys.modules)")
    (tmp_path / "callee.py").write_text(CALLEE_SOURCE.format(1))
    assert run_caller(tmp_path) == ("2\nTrue", 1)
    assert run_caller(tmp_path) == ("2\nFalse", 0)


def test_lean_kernel_cannot_allocate_an_array_but_kernel_can():
    def count_zeros(size):
        return len(np.zeros(size))

    with pytest.raises(numba.NumbaError, match=r"No implementation of function .*zeros"):
        lean_kernel(count_zeros)(3)
    assert kernel(count_zeros)(3) == 3


def test_prefetch_emits_the_llvm_intrinsic_and_accepts_an_offset_out_of_bounds():
    @numba.njit
    def read_first(array):
        prefetch(array, 1 << 40)
        return array[0]

    assert read_first(np.array([7])) == 7
    assert "call void @llvm.prefetch" in read_first.inspect_llvm(read_first.signatures[0])


# numba itself needs its internals to compile, so they are hidden only while the kernels are defined.
FALLBACK_SOURCE = """
import sys
import numba, numpy, pytest
from numba.core import caching, cpu, runtime
with pytest.MonkeyPatch.context() as patch:
    {}
    from shoal.jit import kernel, lean_kernel, prefetch
    @lean_kernel
    def read_last(array):
        prefetch(array, 0)
        return array[-1]
    @kernel
    def add_last(size):
        return size + read_last(numpy.arange(size))
print(add_last(5))
"""


@pytest.mark.parametrize(
    ("patch_statement", "expected_index_count"),
    [
        ("pass", 2),
        ("patch.setitem(sys.modules, 'numba.core.caching', None)", 0),
        ("patch.delattr(runtime, 'rtsys')", 0),
        ("patch.delattr(cpu.CPUTargetOptions.__base__, '_nrt')", 0),
        ("patch.delattr(caching.Cache, '_index_key')", 0),
        ("patch.setattr(caching, 'IndexDataCacheFile', lambda **options: None)", 0),
    ],
)
def test_kernels_fall_back_to_uncached_njit_when_an_internal_is_missing(
    tmp_path, patch_statement, expected_index_count
):
    (tmp_path / "caller.py").write_text(FALLBACK_SOURCE.format(patch_statement))
    output, _ = run_caller(tmp_path)
    assert output == "9"
    assert len(list(tmp_path.rglob("*.nbi"))) == expected_index_count
