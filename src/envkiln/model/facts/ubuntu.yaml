# Features, needs.yaml and the other tables name Debian packages. This file says where Ubuntu's packages differ.

# The second package of each pair is used if Ubuntu lacks the first, or if a cell requests both. In 22.04, pkgconf
# (which builders add) conflicts with pkg-config, and also provides that command.
stand_ins: {libturbojpeg0: libturbojpeg, libjpeg62-turbo-dev: libjpeg-turbo8-dev, pkg-config: pkgconf}

# apt installs these without an error, but each contains only a script that calls snapd, which no container runs.
snaps: [chromium, chromium-browser, chromium-chromedriver, chromium-driver, firefox]
