# The Debian packages that each builder adds to a build. The Python builders get theirs only if the project has code in
# a compiled language.
pip: &for-setup-py [gcc, g++, make, libc6-dev, patch]
editable: *for-setup-py
package: *for-setup-py
make: &compilers [gcc, g++, make, libc6-dev]
script: *compilers
cmake: [gcc, g++, make, libc6-dev, cmake, pkgconf]
autotools: [gcc, g++, make, libc6-dev, autoconf, automake, libtool, pkgconf]
checkout: []
