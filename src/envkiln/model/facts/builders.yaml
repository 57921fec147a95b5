# The Debian packages that each builder brings to a build. Python's builders get theirs only for code
# in a compiled language.
pip: &for-setup-py [gcc, g++, make, libc6-dev, patch]
editable: *for-setup-py
package: *for-setup-py
make: &compilers [gcc, g++, make, libc6-dev]
script: *compilers
cmake: [gcc, g++, make, libc6-dev, cmake, pkgconf]
autotools: [gcc, g++, make, libc6-dev, autoconf, automake, libtool, pkgconf]
checkout: []
