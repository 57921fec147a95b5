# Clusters, experiment tracking, configuration and notebooks.
ray:
  does: starts a node and runs a task on it
  env: {RAY_USAGE_STATS_ENABLED: "0", RAY_DISABLE_IMPORT_WARNING: "1", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER: "0"}
  script: |
    import ray
    ray.init(address="local" if int(ray.__version__.split(".")[0]) > 1 else None,
             num_cpus=1, num_gpus=0, include_dashboard=False, object_store_memory=80 * 2**20)
    assert ray.get(ray.remote(lambda n: n + 1).remote(1)) == 2
    ray.shutdown()
distributed:
  does: starts a cluster and runs a task on it
  script: |
    from distributed import Client, LocalCluster
    if __name__ == "__main__":
        with LocalCluster(n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
            with Client(cluster) as client:
                assert client.submit(abs, -1).result() == 1
mpi4py:
  does: starts MPI and reduces a value
  env: {OMPI_MCA_ess_singleton_isolated: "1"}
  script: |
    from mpi4py import MPI
    assert MPI.COMM_WORLD.allreduce(7) == 7
mlflow:
  does: logs a run into SQLite and reads it back
  env: {MLFLOW_DISABLE_TELEMETRY: "true", DO_NOT_TRACK: "true", GIT_PYTHON_REFRESH: quiet}
  script: |
    import mlflow
    mlflow.set_tracking_uri("sqlite:///a.db")
    mlflow.set_experiment("a")
    with mlflow.start_run() as run:
        mlflow.log_metric("loss", 0.5)
        mlflow.log_text("cat", "a.txt")
    assert mlflow.get_run(run.info.run_id).data.metrics == {"loss": 0.5}
wandb:
  does: logs a run offline
  env: {WANDB_MODE: offline, WANDB_ERROR_REPORTING: "false", WANDB_DIR: .}
  script: |
    from pathlib import Path
    import wandb
    run = wandb.init(project="a", config={"rate": 0.1})
    run.log({"loss": 0.5})
    run.finish()
    assert list(Path().glob("**/offline-run-*/*.wandb"))
tensorboard:
  when: tensorboard>=2.5
  does: writes a scalar and reads it back, and loads its server's plugins
  script: |
    from tensorboard import default
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
    from tensorboard.summary import Writer
    writer = Writer("logs")
    writer.add_scalar("loss", 0.5, 3)
    writer.close()
    assert EventAccumulator("logs").Reload().Tensors("loss")[0].step == 3
    assert default.get_plugins()
tensorboardx:
  does: writes a scalar
  script: |
    from pathlib import Path
    from tensorboardX import SummaryWriter
    with SummaryWriter("logs") as writer:
        writer.add_scalar("loss", 0.5, 3)
    assert b"loss" in next(Path("logs").iterdir()).read_bytes()
dvc:
  when: dvc>=2
  does: tracks a file and restores it
  env: {DVC_NO_ANALYTICS: "1", DVC_SITE_CACHE_DIR: site}
  script: |
    from pathlib import Path
    from dvc.repo import Repo
    repo = Repo.init(no_scm=True)
    Path("a.txt").write_text("cat")
    repo.add("a.txt")
    Path("a.txt").unlink()
    repo.checkout()
    assert Path("a.txt").read_text() == "cat"
hydra-core:
  when: hydra-core>=1.1
  does: composes a configuration and builds an object from it
  script: |
    import os
    from pathlib import Path
    import hydra
    Path("a.yaml").write_text("_target_: fractions.Fraction\nnumerator: 1\n")
    with hydra.initialize_config_dir(config_dir=os.getcwd()):
        assert hydra.utils.instantiate(hydra.compose("a", overrides=["numerator=7"])) == 7
omegaconf:
  when: omegaconf>=2
  does: merges configurations and resolves a reference
  script: |
    from omegaconf import OmegaConf
    assert OmegaConf.merge(OmegaConf.create("a: 1\nb: ${a}"), {"a": 7}).b == 7
pyyaml:
  does: writes a value and reads it back
  script: |
    import yaml
    assert yaml.safe_load(yaml.safe_dump({"k": [1, 2.5]})) == {"k": [1, 2.5]}
gitpython:
  does: makes a commit
  script: |
    from pathlib import Path
    import git
    repo = git.Repo.init("repo")
    Path("repo/a").write_text("cat")
    repo.git.add("a")
    author = git.Actor("a", "a@example.com")
    assert repo.index.commit("a", author=author, committer=author).tree["a"].size == 3
psutil:
  does: measures its own process
  script: |
    import psutil
    assert 0 < psutil.Process().memory_info().rss and psutil.virtual_memory().total > 0
ipython:
  does: runs a cell and a magic command
  script: |
    from IPython.core.interactiveshell import InteractiveShell
    shell = InteractiveShell.instance()
    assert shell.run_cell("kitten = 6\nkitten + 1").result == 7
    assert "kitten" in shell.run_cell("%who_ls").result
ipykernel:
  does: starts a kernel and runs a cell in it
  script: |
    from jupyter_client.manager import start_new_kernel
    manager, client = start_new_kernel(kernel_name="python3")
    try:
        reply = client.execute_interactive("n = 6", user_expressions={"n": "n + 1"}, timeout=60)
        assert reply["content"]["user_expressions"]["n"]["data"]["text/plain"] == "7"
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
nbconvert:
  does: converts a notebook to HTML
  script: |
    from nbconvert import HTMLExporter
    from nbformat import v4
    notebook = v4.new_notebook(cells=[v4.new_markdown_cell("**cat**"), v4.new_code_cell("1")])
    assert "<strong>cat</strong>" in HTMLExporter().from_notebook_node(notebook)[0]
