# Where Ubuntu's packages differ from the Debian ones that features, needs.yaml and the other tables name.

# The second package is taken if Ubuntu lacks the first, or if a cell asks for both. In 22.04 pkgconf, which builders
# bring, refuses to be installed beside pkg-config, and has that command too.
stand_ins: {libturbojpeg0: libturbojpeg, libjpeg62-turbo-dev: libjpeg-turbo8-dev, pkg-config: pkgconf}

# apt installs these without complaint, but each holds only a script that asks snapd, which no container runs.
snaps: [chromium, chromium-browser, chromium-chromedriver, chromium-driver, firefox]
