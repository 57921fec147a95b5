# The base and the packages are made up, and all in vendor/, so these cells build when no mirror has anything of today's.
defaults:
  base: oci:base
  python: 3.12
  conda_cli: false
  bytecode: false

environments:
  packages:
    conda: [relocated, commands]
    pip: [-r files/requirements.txt]
  settings:
    platform: [linux/amd64, linux/arm64]
    compression: zstd
    features:
      - greeting: {word: hello}
    env: {RATIO: 3.10, LITERAL: $$PATH}
    prepend: {PATH: [/opt/tools]}
    labels: {team: vision}
    accounts:
      worker: {uid: 2000, gid: 2001, home: /var/lib/worker}
    files:
      /opt/tools: files/tools
      /etc/secret.conf: {text: none, mode: 640, owner: "2000:2001"}
      /usr/local/bin/greet: {link: /opt/tools/greet}
      /srv/empty: {}
    workdir: /srv/work
    user: worker
    command: [greet, two words]
    ports: [8888]
    volumes: [/srv/data]
    stop_signal: SIGINT
    healthcheck: {command: [greet, health], interval: 10s, retries: 5}
  imported:
    from: files/environment.yml
    entrypoint: [/bin/bash, -c]
  gpu:
    cuda: [11.8, 12.4, 13.0]
    exclude: [{cuda: 13.0}]
    conda: [kernels]
    when:
      - if: {cuda: ">=12"}
        pip: [plain]
