# The groups of `envkiln --help`, and the examples of each command. A test runs the examples.
groups:
  Start a project: [init, import, doctor]
  Choose packages: [list, lock, why, diff]
  Build and run: [build, run]
  Find problems before you ship: [test, check, audit, scan, report]
  Ship images: [publish, ci, release, use, sbom, export, render, cloud]
  Maintain your setup: [vendor, cache, prune, schema, completion]

examples:
  envkiln:
    Build every cell of the matrix.: envkiln build
    Show a command's options and examples.: envkiln publish --help
  envkiln init:
    Write a starter matrix.: envkiln init
    Add GitHub workflows that publish to your registry.: envkiln init --ci github --to registry.example.com/ml
  envkiln import:
    Replace a Dockerfile.: envkiln import Dockerfile --name app
    Import a repository as a CPU image.: envkiln import research/ --cuda none
  envkiln doctor:
    Check this host before your first build.: envkiln doctor
  envkiln list:
    List every cell.: envkiln list
    List the CUDA 12.4 cells as JSON.: envkiln list --cuda 12.4 --json
  envkiln lock:
    Lock the cells that are new or have changed.: envkiln lock
    Fail if someone forgot to lock, as CI does.: envkiln lock --check
    See what is out of date.: envkiln lock --update --dry-run
    Update one package in one environment.: envkiln lock train --update numpy
    Move vulnerable packages to fixed versions.: envkiln lock --fix
  envkiln why:
    Find out what brought in numpy.: envkiln why train:py3.12-cpu numpy
  envkiln diff:
    Review your uncommitted changes.: envkiln diff
    Describe your branch for a pull request.: envkiln diff main --markdown
  envkiln build:
    Build every cell.: envkiln build
    Build one environment for CUDA 12.4.: envkiln build train --cuda 12.4
    Build from the committed locks, and push.: envkiln build --frozen --push registry.example.com/dev
  envkiln run:
    Run one command.: envkiln run train:py3.12-cpu -- ls /opt/conda
    Run as another user, with a folder mounted.: envkiln run train:py3.12-cpu --user 1234 --mount .:/work -- ls /work
  envkiln test:
    Test every built cell.: envkiln test
    Test the CPU cells, and keep a JUnit report.: envkiln test --cpu --junit build/tests.xml
    Also run them as Determined would.: envkiln test --cpu --profile determined
  envkiln check:
    Check every built cell against every node type.: envkiln check
    Check one node type, before you build.: envkiln check --node a100 --allow-unknown
  envkiln audit:
    Audit every built cell.: envkiln audit
    Audit an image in a registry.: envkiln audit registry.example.com/ml/train:py3.12-cpu
  envkiln scan:
    Scan every cell.: envkiln scan
    Scan what you last published, and write SARIF.: envkiln scan build/release.json --sarif build/scan.sarif
    List the licences in one environment.: envkiln scan train --licences
  envkiln report:
    Write build/report.html.: envkiln report --title "Our images"
  envkiln publish:
    Publish every cell as version 1.2.: envkiln publish --to registry.example.com/ml --version 1.2
    See what one environment would upload.: envkiln publish train --to registry.example.com/ml --dry-run
  envkiln ci:
    Build and test what a branch changed.: envkiln ci --changed-since main
    Test everything, and publish if it passes.: envkiln ci --to registry.example.com/ml
  envkiln ci comment:
    Comment on the job's pull request.: envkiln ci comment main
  envkiln ci propose:
    Open a pull request after `lock --update`.: envkiln ci propose update
  envkiln ci login:
    Log in without Docker.: echo "$PASSWORD" | envkiln ci login registry.example.com --username ci
  envkiln ci runner-image:
    Publish the image for your CI jobs.: envkiln ci runner-image --to registry.example.com/ml
  envkiln release:
    Show what you last published.: envkiln release
    Merge the manifests of two jobs.: envkiln release --release cpu.json --release gpu.json --json
  envkiln release list:
    List the releases of one environment.: envkiln release list train --registry registry.example.com/ml
  envkiln release fetch:
    Recover the manifest of version 1.0.: envkiln release fetch 1.0 --registry registry.example.com/ml
  envkiln release find:
    Find the images with an old numpy.: envkiln release find 'numpy<2'
    Find the images that an advisory affects.: envkiln release find CVE-2023-43804
  envkiln release rollback:
    Undo the last release.: envkiln release rollback
    See what going back to version 1.0 would do.: envkiln release rollback train --to 1.0 --dry-run
  envkiln release retire:
    List what would be deleted.: envkiln release retire --keep 5 --older-than 90d
  envkiln use:
    Print a Kubernetes job.: envkiln use train:py3.12-cuda12.4 --on kubernetes --gpus 2 -- python train.py
    Print a dev container for the local image.: envkiln use train:py3.12-cpu --on devcontainer --local
  envkiln sbom:
    Save a cell's SBOM.: envkiln sbom train:py3.12-cpu > sbom.json
  envkiln export:
    Write SIF files for Apptainer.: envkiln export train --format sif
    Write squashfs files for enroot to a folder.: envkiln export train --format sqsh --to shared/images
  envkiln render:
    Write the folder dockerfiles/.: envkiln render
  envkiln cloud:
    Check cloud.yaml.: envkiln cloud validate
  envkiln cloud lock:
    Move to the newest source images.: envkiln cloud lock --update
  envkiln cloud render:
    Write the templates, to read or to run yourself.: envkiln cloud render
  envkiln cloud validate:
    Check one machine.: envkiln cloud validate agent
  envkiln cloud build:
    See what would be built.: envkiln cloud build --dry-run
    Build one machine as a qcow2 disk.: envkiln cloud build agent --cloud qemu
  envkiln cloud publish:
    Copy and share the built images.: envkiln cloud publish
  envkiln cloud list:
    List the images of one machine.: envkiln cloud list agent
  envkiln cloud retire:
    Delete all but the newest three.: envkiln cloud retire --keep 3 --yes
  envkiln cloud determined:
    Print the pools for your master's configuration.: envkiln cloud determined
  envkiln vendor:
    Copy the inputs to vendor/.: envkiln vendor
    Build from that folder alone.: envkiln build --offline --vendor vendor
  envkiln cache:
    Show the cache's size.: envkiln cache
  envkiln cache size:
    Show the size as JSON.: envkiln cache size --json
  envkiln cache gc:
    Shrink the cache to 20 GB.: envkiln cache gc --max-size 20G
  envkiln cache verify:
    Check the cache after a disk fault.: envkiln cache verify
  envkiln prune:
    List what would be removed.: envkiln prune --dry-run
  envkiln schema:
    Refresh the schema after upgrading envkiln.: envkiln schema > environments/matrix.schema.json
  envkiln completion:
    Turn on completion in this bash.: eval "$(envkiln completion bash)"
