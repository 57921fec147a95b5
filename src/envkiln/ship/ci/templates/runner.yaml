# The image that CI jobs run in: envkiln, its pinned helper programs, and git.
#
# `envkiln ci runner-image` writes this file once, so you may add to it, for instance your company's `certificates`.
# Each time it also fills the folder envkiln-itself from the envkiln that is running.
environments:
  envkiln-runner:
    python: 3.12
    conda_cli: false
    apt: [git, git-lfs, openssh-client]
    pip: [-r envkiln-itself/requirements.txt]
    files:
      # envkiln looks here for a pinned file before it asks a mirror.
      /opt/conda/share/envkiln: {from: envkiln-itself/helpers, include: ["*"]}
      # The runner makes the checkout, and the job may run as any other user. This file replaces the one that git-lfs
      # wrote, so it repeats the filter: without that, git takes each large file for a changed one.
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
