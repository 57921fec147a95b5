context:
  Dockerfile: |
    FROM continuumio/miniconda3
    WORKDIR /workspace
    COPY environment.yml .
    RUN conda env create -f environment.yml && conda clean -afy
    ENV PATH /opt/conda/envs/study/bin:$PATH
    ENV OMP_NUM_THREADS 2
    SHELL ["conda", "run", "-n", "study", "/bin/bash", "-c"]
    RUN pip install --no-cache-dir tabulate==0.9.0
    COPY train.py settings.yml ./
    VOLUME /workspace/results
    CMD ["python", "train.py", "settings.yml"]
  environment.yml: |
    name: study
    channels: [conda-forge]
    dependencies:
      - python=3.11
      - pyyaml
      - pip
      - pip:
          - python-slugify==8.0.4
  settings.yml: |
    name: First Trial
    rates: [0.1, 0.01]
  train.py: |
    import os, sys
    import slugify, tabulate, yaml

    settings = yaml.safe_load(open(sys.argv[1]))
    row = [slugify.slugify(settings["name"]), min(settings["rates"]), os.environ["OMP_NUM_THREADS"]]
    print(*sys.version_info[:2], *tabulate.tabulate([row], tablefmt="plain").split())
conda: [pyyaml]
pip: [python-slugify, tabulate]
variables: [OMP_NUM_THREADS]
paths: [/workspace]
output: 3 11 first-trial 0.01 2
