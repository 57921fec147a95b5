context:
  Dockerfile: |
    ARG REGISTRY
    FROM ${REGISTRY}/platform/debian:13
    RUN apt-get update && apt-get install -y --no-install-recommends bc && rm -rf /var/lib/apt/lists/*
    RUN groupadd -g 2000 batch && useradd -m -u 2001 -g batch -s /bin/sh runner
    WORKDIR /opt/job
    COPY defaults/ conf/
    ENV STAGE=early
    RUN echo "$STAGE" $(ls conf) > seen-first && sed -i 's/^rate=.*/rate=3/' conf/job.conf
    RUN echo generated > conf/banner && echo generated > conf/kept
    COPY site/ conf/
    ENV STAGE=late
    RUN echo "$STAGE" $(ls conf) > seen-second && rm conf/obsolete
    COPY . source
    RUN mkdir state && chown -R runner:batch state conf && chmod 750 state && chmod 640 conf/job.conf
    COPY --chown=runner:batch job.sh /usr/local/bin/job
    USER runner
    RUN id -un > state/made-by && echo "$HOME" > ~/home && ln -s ../conf/banner state/banner
    USER root
    RUN chmod 550 /usr/local/bin/job
    USER runner
    WORKDIR state
    ENTRYPOINT ["job"]
    CMD ["7"]
  .dockerignore: |
    .git
    environments
    **/*.log
    notes
    !notes/shipped.txt
  # Docker doesn't read this, so it copies generated/ and table.cache.
  .gitignore: |
    /build/
    generated/
    *.cache
  defaults/job.conf: |
    rate=1
    offset=2
  defaults/obsolete: ""
  site/banner: |
    from-site
  site/debug.log: ""
  generated/version: |
    g42
  table.cache: ""
  notes/draft.txt: ""
  notes/shipped.txt: ""
  job.sh: |
    #!/bin/sh -e
    . ../conf/job.conf
    echo "$1 * $rate + $offset" | bc
    cat ../seen-first ../seen-second banner ../conf/kept made-by ~/home ../source/generated/version
    ls ../source/notes
build_args: {REGISTRY: "{registry}"}
apt: [bc]
variables: [STAGE]
unset: [REGISTRY]
paths: [/opt/job, /home/runner, /usr/local/bin/job]
absent_paths: [/opt/job/conf/debug.log, /opt/job/conf/obsolete, /opt/job/source/.git]
output: |-
  23
  early job.conf obsolete
  late banner job.conf kept obsolete
  from-site
  generated
  runner
  /home/runner
  g42
  shipped.txt
