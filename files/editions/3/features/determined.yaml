description: All that a Determined task needs of its image
options:
  # The version of the Determined master. The image gets only its dependencies, because each task installs the
  # `determined` package itself.
  version: 0.38.1
  # More requirements, written as lines of a requirements file.
  requirements: -r ../../1/files/additional-requirements.txt

features: [nss]
apt: [openssh-client, openssh-server, krb5-user, libkrb5-dev, git, curl, gcc, g++, make, cmake, libc6-dev, procps]
conda: [numpy, setuptools]
pip_dependencies_of: determined==${{ version }}
pip: [GPUtil, nvidia-ml-py, tensorboard, tensorboard-plugin-profile, "${{ requirements }}"]

env:
  LANG: C.UTF-8
  LC_ALL: C.UTF-8
  PYTHONUNBUFFERED: 1
  PYTHONFAULTHANDLER: 1
  PYTHONHASHSEED: 0
  CONDA_DIR: /opt/conda
  JUPYTER_CONFIG_DIR: /run/determined/jupyter/config
  JUPYTER_DATA_DIR: /run/determined/jupyter/data
  JUPYTER_RUNTIME_DIR: /run/determined/jupyter/runtime

accounts:
  # The home is not under /home or /tmp, because container runtimes mount over those.
  det-nobody: {uid: 65533, home: /var/lib/det-nobody}
files:
  /etc/determined/conda.d: {}
  /var/run/sshd: {}
  # These patches let a trial resume without allowing its checkpoint to run code. envkiln's start hook applies each one
  # after Python imports the module that the file is named for.
  /usr/local/lib/envkiln/after-import/torch._weights_only_unpickler.py: ../files/after-import/numpy_random_state.py
  /usr/local/lib/envkiln/after-import/determined.pytorch._pytorch_trial.py: ../files/after-import/trial_state.py
  /usr/local/lib/envkiln/after-import/determined.pytorch.deepspeed._deepspeed_trial.py: ../files/after-import/trial_state.py

checks:
  a compiler works: |
    echo 'int main() {}' >main.cpp
    c++ main.cpp && ./a.out && cmake --version
  Kerberos headers are there: echo '#include <krb5.h>' | cc -E - >/dev/null

when:
  - unless: {pytorch: none}
    checks:
      PyTorch reads a checkpoint as Determined does: |
        python3 - <<'END'
        import pickle, random, sys, numpy, torch
        model = torch.nn.Linear(1, 1)
        states = [torch.random.get_rng_state(), numpy.random.get_state(), random.getstate()]
        torch.save({"model": model.state_dict(), "random": states}, "state_dict.pth")
        draw = numpy.random.rand()
        try:
            checkpoint = torch.load("state_dict.pth", map_location="cpu")
        except pickle.UnpicklingError as error:
            sys.exit(str(error) + "\nno trial can resume: torch.load refuses the random state in Determined's checkpoints")
        model.load_state_dict(checkpoint["model"])
        numpy.random.set_state(checkpoint["random"][1])
        assert numpy.random.rand() == draw, "the random state was not restored"
        END
  # Before PyTorch 2.6, `torch.load` runs the code in a file unless the caller forbids it, so this check would fail.
  - if: {pytorch: ">=2.6"}
    checks:
      PyTorch refuses a checkpoint that would run code: |
        python3 - <<'END'
        import os, pickle, sys, numpy, torch

        class Call:
            def __init__(self, *call):
                self.call = call
            def __reduce__(self):
                return self.call

        for call in (Call(os.mkdir, ("ran",)), Call(numpy.ndarray, ((1,), "O"))):
            torch.save({"random": numpy.random.get_state(), "model": call}, "crafted.pth")
            try:
                torch.load("crafted.pth", map_location="cpu")
            except pickle.UnpicklingError:
                continue
            sys.exit("torch.load let a checkpoint call " + call.call[0].__name__ + "\n"
                     "hint: take TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD out of `env`; a trial resumes without it")
        assert not os.path.exists("ran")
        END
