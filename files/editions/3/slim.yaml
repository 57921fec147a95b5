# What `slim: true` leaves out. src/envkiln/model/slim_rules.py explains each key, and docs/guides/slim.md gives the
# reasons.
slim:
  # The libraries that only apt needs are kept, because wheels and sources may link to any library of the ordinary base.
  debian:
    [adduser, apt, debconf, debian-archive-keyring, dpkg, gpgv, init-system-helpers, libapt-pkg*, perl-base, sqv]
  debian_installers: [apt, debconf, dpkg]
  debian_for_scripts: [adduser, perl-base]
  step_programs:
    {apt: apt, apt-get: apt, apt-key: apt, apt-mark: apt, dpkg: dpkg, dpkg-deb: dpkg, dpkg-divert: dpkg, dpkg-query: dpkg,
     dpkg-reconfigure: debconf, update-alternatives: dpkg}
  # setuptools is kept, because many packages import it, or its pkg_resources or distutils, without declaring that.
  conda: [pip, wheel, ld_impl_*]
  compilers:
    [gcc, gcc-?, gcc-??, clang, clang-?, clang-??, tcc, gcc_impl_*, clang_impl_*, cuda-nvcc-impl, pocl-cpu, rustc, rust]
  for_compiling: [ld_impl_*]
  kernel_headers: [cccl, cub, cutlass, thrust]
  stripped:
    [python, libpython, libgcc, libgcc-ng, libgomp, libstdcxx, libstdcxx-ng, libgfortran?]
  files:
    left_out:
      - (usr/)?share/(doc|doc-base|gtk-doc|info|lintian|man)/.+
      - man/man\w+/.+
      - (usr/)?share/locale/[^/]+/LC_(MESSAGES|TIME)/[^/]+\.mo
      - etc/conda/test-files/.+
      # c_rehash needs Perl, and `openssl rehash` has replaced it.
      - (usr/)?bin/c_rehash
      - lib/python3[^/]*/(idlelib/idle_test/.+|lib-dynload/(_test|_ctypes_test|_xxtestfuzz)[^/]*)
    kept:
      - (.*/)?(?i:[^/]*(copying|copyright|licen[cs]e|notice|eula)[^/]*)(?<!\.h)(?<!\.py)(?<!\.\d\.gz)
      - (.*/)?(?i:licen[cs]es)/.+
      # In Debian, a package's doc folder may be a link to the folder of a related package, which contains the licence.
      - usr/share/doc/[^/]+
      # Python's sysconfig module reads this header.
      - include/python3[^/]*/pyconfig\.h
      # GPU kernels that are compiled at run time link to these libraries.
      - (.*/)?lib(cudadevrt|[^/]*device[^/]*)\.a
  # In site-packages, only the headers of these packages are known to be used by compilers alone. Other packages, such
  # as CuPy, read theirs at run time.
  headers:
    - (usr/)?include/.+
    - lib/python3[^/]*/site-packages/(jaxlib|numpy/_?core|pyarrow|tensorflow|torch)/include/.+
  static_libraries: ['(.*/)?lib[^/]+\.a']
  remains:
    apt: ['(etc|var/cache|var/lib|var/log)/apt(/.+)?']
    debconf: ['var/cache/debconf(/.+)?']
    dpkg: ['var/lib/dpkg/info/[^/]+\.(config|postinst|postrm|preinst|prerm|shlibs|symbols|templates|triggers)']
    perl-base: [usr/sbin/(pam-auth-update|pam_getenv)]
    pip: ['lib/python3[^/]*/ensurepip(/.+)?']
    ld_impl_*: ['(share/python_)?compiler_compat(/.+)?']
