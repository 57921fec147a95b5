"""Starts a root folder as enroot 3 and 4 do, on a made-up node. enroot itself is in no package registry.

It follows conf/mounts/10-system.fstab and the hooks 10-devices.sh and 99-mellanox.sh. The mounts are real, so one
over a folder that the node lacks fails as it does there.
"""

import subprocess

HIDDEN_BY_THE_HOOK = ("infiniband", "infiniband_verbs", "infiniband_mad")


class Node:
    """The /sys and /dev of a node with no adapter, or with one of the driver `mlx5_core` or `efa`."""

    def __init__(self, path, bwrap, driver=None):
        self.path, self.bwrap = path, bwrap
        folders, devices = ["sys/class", "dev"], []
        if driver:
            folders += [f"sys/class/{name}" for name in HIDDEN_BY_THE_HOOK]
            folders += ["sys/class/infiniband/adapter", "dev/infiniband"]
            folders += [f"sys/bus/pci/drivers/{driver}/0000:01:00.0/infiniband_verbs/uverbs0"]
            devices += ["uverbs0", "rdma_cm"]
        for folder in folders:
            (path / folder).mkdir(parents=True, exist_ok=True)
        for device in devices:
            (path / "dev/infiniband" / device).touch()

    def on_the_host(self, *command, env):
        """Runs a job's script with this host's programs and the node's adapters."""
        mounts = ["--bind", "/", "/", "--ro-bind", self.path / "sys", "/sys", "--dev", "/dev"]
        mounts += ["--ro-bind-try", self.path / "dev/infiniband", "/dev/infiniband"]
        words = [self.bwrap, "--unshare-user", *mounts, *command]
        return subprocess.run(words, env=env, capture_output=True, text=True, check=True)

    def start(self, root, variables, *command, job=None, restricts_dev=False):
        """`variables` are the image's, and `job` has those of enroot's own process, which win in the hooks."""
        mounts = ["--bind", root, "/", "--ro-bind", self.path / "sys", "/sys"]
        mounts += ["--tmpfs", "/dev"] if restricts_dev else ["--bind", self.path / "dev", "/dev"]
        if ((variables | (job or {})).get("MELLANOX_VISIBLE_DEVICES") or "void") not in ("void", "none"):
            mounts += [word for name in HIDDEN_BY_THE_HOOK for word in ("--tmpfs", f"/sys/class/{name}")]
            mounts += ["--ro-bind", self.path / "dev/infiniband/rdma_cm", "/dev/infiniband/rdma_cm"]
            for verbs in self.path.glob("sys/bus/pci/drivers/mlx?_core/*/infiniband_verbs/*"):
                mounts += ["--ro-bind", self.path / "dev/infiniband" / verbs.name, f"/dev/infiniband/{verbs.name}"]
                mounts += ["--dir", "/sys/class/infiniband/adapter"]
        settings = [word for pair in variables.items() for word in ("--setenv", *pair)]
        words = [self.bwrap, "--unshare-user", *mounts, "--clearenv", *settings, *command]
        return subprocess.run(words, capture_output=True, text=True)

    def outcome(self, root, variables, **options):
        """Either "refused", "starts", or "rdma" if the container also has what libibverbs looks for."""
        script = "[ -e /sys/class/infiniband/adapter -a -e /dev/infiniband/uverbs0 ] && echo rdma || echo starts"
        return self.start(root, variables, "/bin/bash", "-c", script, **options).stdout.strip() or "refused"
