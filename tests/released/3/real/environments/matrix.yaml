# Real packages, on the Debian and Python that other tests build too.
environments:
  real:
    python: 3.12
    conda_cli: false
    features: [nss, profiler]
    # Its maintainer scripts add a group, a set-group-ID program and alternatives.
    apt: [plocate]
    # gdk-pixbuf has a link script, and libxml2 an activation script.
    conda: [gdk-pixbuf, libxml2]
    # docopt has only an sdist, and PyYAML a file that is large enough to keep its deflate stream.
    pip: [six, docopt==0.6.2, pyyaml]
    accounts:
      worker: {uid: 2000, home: /var/lib/worker}
    files:
      /etc/motd: {text: hello}
    sources:
      greet:
        path: greet
        patches: [greet.patch]
        builder: make
    run:
      - {script: 'greet "$WHO" >/etc/greeting && rm -r /usr/share/doc/plocate', env: {WHO: world}}

  # What the golden project's stand-ins can't show: real debug information, CA bundles, a build backend and the hub.
  served:
    python: 3.12
    slim: true
    compression: zstd
    pip: [certifi, ./service]
    certificates: [company-root.pem]
    models:
      - {repo: Xenova/all-MiniLM-L6-v2, only: config.json}
    accounts:
      app: {uid: 10001, home: /home/app, skeleton: true}
    run:
      - {script: python -m service.api >/srv/routes && chown app:app /srv/routes, reads: [service]}
    user: app
    workdir: /srv
    command: [python, -m, service.api]
    healthcheck: test -s /srv/routes
