# src/envkiln/model/ordinary_system.py explains each key. The files that go into the image are in any-uid/.
ordinary_system:
  expected:
    time zones: {paths: [/usr/share/zoneinfo/Europe/Paris], packages: [tzdata]}
    time zones such as US/Eastern: {paths: [/usr/share/zoneinfo/US/Eastern], packages: [tzdata-legacy, tzdata]}
    MIME types: {paths: [/etc/mime.types], packages: [media-types, mime-support]}
    ps: {paths: [/usr/bin/ps, /bin/ps], packages: [procps]}
    tini: {paths: [/usr/bin/tini, /usr/local/bin/tini, /opt/conda/bin/tini], packages: [tini]}
  # `init` belongs to s6 or systemd. The last two are start scripts of shipped features, and run tini themselves.
  inits:
    [tini, tini-static, dumb-init, catatonit, docker-init, init, systemd, s6-svscan, runit-init, my_init,
     envkiln-jupyter, envkiln-kubeflow]
  shells: [bash, sh]
variables:
  # A non-interactive bash reads no start-up file except the one that BASH_ENV names.
  BASH_ENV: /etc/profile.d/envkiln-home.sh
