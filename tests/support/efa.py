"""Libraries with the names, links and symbol versions of aws-ofi-nccl and of what it needs."""


def with_efa(root, rdma_core=56, compiled_with=56, interface=10, runtime="libcudart.so"):
    versions = "EFA_1.1 { efadv_query_device; }; EFA_1.3 { efadv_query_mr; };"
    code = "void efadv_query_device(void) {} void efadv_query_mr(void) {}"
    efa = root.library(f"/usr/lib/libefa.so.1.3.{rdma_core}.0", code, versions=versions)
    called = "efadv_query_mr" if compiled_with >= 50 else "efadv_query_device"
    code = f"void {called}(void); void fi_getinfo(void) {{ {called}(); }}"
    fabric = root.library("/usr/lib/libfabric.so.1", code, efa, versions="FABRIC_1.8 { fi_getinfo; };")
    code = f"int ncclNetPlugin_v{interface};"
    root.library("/usr/lib/libnccl-net.so", code, fabric, f"-Wl,-rpath-link,{fabric.parent}")
    root.library(f"/usr/lib/{runtime}")
