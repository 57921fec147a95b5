# The keys that came with edition 3: the user's own code, data, models and certificates. made_up/own_files.py adds the
# files that git would ignore, and the large ones.
defaults:
  python: 3.12
  conda_cli: false

environments:
  app:
    compression: gzip
    apt: [chown]
    conda: [ca-certificates]
    pip: [certifi, ./service]
    certificates: [company-root.pem]
    models:
      - made-up/large
      - {repo: made-up/tagged, revision: v1, only: onnx/model.onnx}
    env: {LITERAL: $$PATH}
    accounts:
      app: {uid: 10001, home: /home/app, group: apps, shell: /bin/sh, skeleton: true}
    files:
      /app: {from: app, exclude: [docs], include: [generated.py], owner: "10001:10001"}
      /data/: {url: "${DOWNLOADS}/words.txt"}
      /usr/local/bin/tool: {url: "${DOWNLOADS}/tool", mode: 755, owner: "10001:10001"}
      /usr/local/lib/libdownloaded.so.1: {url: "${DOWNLOADS}/library"}
    run:
      - script: echo /app/* /app/web/* >/etc/seen-by-step && mkdir -p /srv/state && chown 10001:50 /srv/state
        reads: [/app/web/package.json]
      - {script: cat /opt/conda/lib/python3.12/site-packages/service/api.py >/etc/service-api, reads: [service]}
    user: app
    workdir: /app
    command: [python, main.py]
    healthcheck: {command: [tool, --ping], interval: 10s, timeout: 2s, start_period: 1m, start_interval: 1s, retries: 5}

  # It inherits the models and the certificates.
  app-child:
    extends: app
    pip: [idna]
    healthcheck: none

  # fleet.yaml makes its layers zstd.
  slim:
    slim: true
    conda: [with-headers]
    pip: [with-tests]
    files: {/app/main.py: app/main.py}
    user: 10001
    workdir: /app
    healthcheck: test -e /app/main.py
