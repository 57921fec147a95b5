# yaml-language-server: $schema=../matrix.schema.json
# A vLLM server. vLLM decides which PyTorch comes with it, and `cuda` which releases of vLLM fit:
#
#   envkiln build -f environments/examples/vllm.yaml
#   envkiln check -f environments/examples/vllm.yaml --fleet environments/fleet.yaml --node h100
#   envkiln run   -f environments/examples/vllm.yaml vllm --gpu --network --mount ./model:/model
environments:
  vllm:
    python: 3.12
    cuda: 13.0
    conda_cli: false
    # Triton compiles a launcher for each kernel as the server starts.
    apt: [gcc, g++, libc6-dev]
    # Only for the check below, on hosts with no driver.
    conda: [cuda-driver-dev]
    pip: [vllm]
    command: [vllm, serve, /model, --host, 0.0.0.0]
    checks:
      vLLM's compiled modules load: |
        cd "$(mktemp -d)"
        if ! python -c 'import ctypes; ctypes.CDLL("libcuda.so.1")' 2>/dev/null; then
          ln -s /opt/conda/targets/*/lib/stubs/libcuda.so libcuda.so.1
          export LD_LIBRARY_PATH=$PWD
        fi
        python - <<'END'
        import importlib, pathlib, torch, vllm
        modules = [path.name.partition(".")[0] for path in pathlib.Path(vllm.__path__[0]).glob("_*C*.so")]
        assert modules
        for module in modules:
            importlib.import_module(f"vllm.{module}")
        assert torch.ops._C.rms_norm
        END
