# Arrays, numerical methods and compilers.
numpy:
  does: solves a linear system, and saves and loads an array
  script: |
    import numpy as np
    a = np.random.RandomState(0).rand(64, 64) + 64 * np.eye(64)
    assert np.allclose(a @ np.linalg.solve(a, np.ones(64)), 1)
    assert np.allclose(np.fft.ifft(np.fft.fft(a[0])).real, a[0])
    np.savez_compressed("a.npz", a=a)
    assert (np.load("a.npz")["a"] == a).all()
scipy:
  does: minimises a function, and solves dense and sparse systems
  script: |
    import numpy as np
    from scipy import integrate, linalg, optimize, signal, sparse, stats
    from scipy.sparse.linalg import spsolve
    assert abs(optimize.minimize(lambda x: (x[0] - 2) ** 2, [0.0], method="L-BFGS-B").x[0] - 2) < 1e-3
    assert np.allclose(spsolve(sparse.csc_matrix(2 * np.eye(3)), np.ones(3)), 0.5)
    assert np.allclose(linalg.eigh(np.diag([1.0, 2.0]))[0], [1, 2])
    assert abs(integrate.quad(stats.norm.pdf, -9, 0)[0] - 0.5) < 1e-6
    assert signal.convolve([1, 1], [1, 1]).tolist() == [1, 2, 1]
numba:
  does: compiles a parallel loop over an array
  script: |
    import numba
    import numpy as np
    @numba.njit(parallel=True)
    def total(x):
        result = 0.0
        for i in numba.prange(len(x)):
            result += np.sqrt(x[i])
        return result
    assert total(np.full(8, 4.0)) == 16
llvmlite:
  does: compiles a function and calls it
  script: |
    import ctypes
    import llvmlite.binding as llvm
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    machine = llvm.Target.from_default_triple().create_target_machine()
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly("define i32 @f() { ret i32 7 }"), machine)
    engine.finalize_object()
    assert ctypes.CFUNCTYPE(ctypes.c_int)(engine.get_function_address("f"))() == 7
numexpr:
  does: evaluates an expression over an array
  script: |
    import numexpr
    import numpy as np
    assert numexpr.evaluate("2 * a + 1", {"a": np.arange(3.0)}).tolist() == [1, 3, 5]
bottleneck:
  does: takes a moving mean
  script: |
    import bottleneck
    import numpy as np
    assert bottleneck.move_mean(np.arange(4.0), 2)[1:].tolist() == [0.5, 1.5, 2.5]
xarray:
  does: groups and resamples a labelled array
  script: |
    import numpy as np
    import pandas as pd
    import xarray as xr
    a = xr.DataArray(np.arange(4.0), coords={"time": pd.date_range("2020-01-30", periods=4)}, dims="time")
    assert a.groupby("time.month").mean().values.tolist() == [0.5, 2.5]
    assert a.resample(time="2D").sum().sum() == 6
dask:
  does: computes a graph of tasks
  script: |
    import dask
    assert dask.delayed(sum)([dask.delayed(abs)(n) for n in (-1, -2)]).compute() == 3
dask-array:
  when: dask
  with: numpy
  does: multiplies chunked arrays
  script: |
    import dask.array as da
    a = da.ones((8, 8), chunks=4)
    assert (a @ a.T).mean().compute() == 8
einops:
  with: numpy
  does: rearranges and reduces an array
  script: |
    import einops
    import numpy as np
    a = einops.rearrange(np.arange(6.0), "(a b) -> b a", a=2)
    assert einops.reduce(a, "b a -> a", "sum").tolist() == [3, 12]
opt-einsum:
  with: numpy
  does: contracts three matrices
  script: |
    import numpy as np
    import opt_einsum
    assert opt_einsum.contract("ij,jk,ki->", *[np.ones((2, 2))] * 3) == 8
ml-dtypes:
  does: computes with bfloat16 arrays
  script: |
    import ml_dtypes
    import numpy as np
    a = np.array([1.5, 2], dtype=ml_dtypes.bfloat16)
    assert (a + a).astype("float32").tolist() == [3, 4]
autograd:
  does: differentiates a function
  script: |
    import autograd
    import autograd.numpy as np
    assert autograd.grad(lambda x: np.sum(x**2))(np.array([1.0, 2.0])).tolist() == [2, 4]
sympy:
  does: integrates and solves
  script: |
    import sympy
    x = sympy.Symbol("x")
    assert sympy.integrate(2 * x, (x, 0, 3)) == 9
    assert sorted(sympy.solve(x**2 - 4)) == [-2, 2]
    assert abs(sympy.pi.evalf() - 3.14159) < 1e-4
mpmath:
  does: integrates to 30 digits
  script: |
    import mpmath
    mpmath.mp.dps = 30
    assert abs(mpmath.quad(mpmath.sin, [0, mpmath.pi]) - 2) < 1e-25
pywavelets:
  does: transforms a signal and restores it
  script: |
    import numpy as np
    import pywt
    assert np.allclose(pywt.waverec(pywt.wavedec(np.arange(16.0), "db2"), "db2"), np.arange(16))
joblib:
  does: runs jobs in two processes, and dumps and loads the result
  script: |
    import joblib
    if __name__ == "__main__":
        joblib.dump(joblib.Parallel(n_jobs=2)(joblib.delayed(abs)(n) for n in (-1, -2)), "a.gz")
        assert joblib.load("a.gz") == [1, 2]
threadpoolctl:
  with: numpy
  does: limits the threads of NumPy's BLAS
  script: |
    import numpy as np
    import threadpoolctl
    with threadpoolctl.threadpool_limits(1):
        assert (np.ones((8, 8)) @ np.ones((8, 8))).sum() == 512
        assert all(pool["num_threads"] == 1 for pool in threadpoolctl.threadpool_info())
cython:
  does: translates a module to C
  script: |
    from pathlib import Path
    from Cython.Compiler.Main import compile
    Path("twice.pyx").write_text("def twice(int n):\n    return 2 * n\n")
    assert compile("twice.pyx", language_level=3).num_errors == 0
    assert "PyInit_twice" in Path("twice.c").read_text()
