# The image that CI jobs run in: envkiln, its pinned helper programs, and git.
#
# `envkiln ci runner-image` writes this file only once, so you can add to it, such as your company's `certificates`.
# On every run it regenerates the folder envkiln-itself from the envkiln that you ran.
environments:
  envkiln-runner:
    python: 3.12
    conda_cli: false
    apt: [git, git-lfs, openssh-client]
    pip: [-r envkiln-itself/requirements.txt]
    files:
      # envkiln looks here for a pinned file before it asks a mirror.
      /opt/conda/share/envkiln: {from: envkiln-itself/helpers, include: ["*"]}
      # The job may run as another user than the checkout's owner, so mark all directories as safe. This file replaces
      # the one that git-lfs wrote, so it repeats the filter. Without it, git sees every LFS file as changed.
      /etc/gitconfig:
        text: |
          [safe]
          directory = *
          [filter "lfs"]
          process = git-lfs filter-process
          required = true
    # The job's home may be read-only.
    env: {ENVKILN_CACHE: /var/tmp/envkiln}
    checks:
      envkiln starts: envkiln --version
      git keeps a large file as a pointer: |
        git init -q "$(mktemp -d)/repository" && cd "$_"
        echo 'large filter=lfs' >.gitattributes && echo data >large && git add large
        git show :large | grep oid
      crane unpacks with no network: DOCKER_CONFIG=$(mktemp -d) envkiln ci login localhost:5000 --username me <<<word
