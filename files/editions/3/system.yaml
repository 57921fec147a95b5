# envkiln/model/ordinary_system.py explains each column, and any-uid/ has the files.
ordinary_system:
  expected:
    time zones: {paths: [/usr/share/zoneinfo/Europe/Paris], packages: [tzdata]}
    time zones such as US/Eastern: {paths: [/usr/share/zoneinfo/US/Eastern], packages: [tzdata-legacy, tzdata]}
    MIME types: {paths: [/etc/mime.types], packages: [media-types, mime-support]}
    ps: {paths: [/usr/bin/ps, /bin/ps], packages: [procps]}
    tini: {paths: [/usr/bin/tini, /usr/local/bin/tini, /opt/conda/bin/tini], packages: [tini]}
  # `init` is s6's or systemd's. The last two are the features' own, which start tini.
  inits:
    [tini, tini-static, dumb-init, catatonit, docker-init, init, systemd, s6-svscan, runit-init, my_init,
     envkiln-jupyter, envkiln-kubeflow]
  shells: [bash, sh]
variables:
  # A bash that runs a script reads no other file.
  BASH_ENV: /etc/profile.d/envkiln-home.sh
