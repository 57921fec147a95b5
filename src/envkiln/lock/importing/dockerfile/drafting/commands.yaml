# What `import` knows about the commands in a RUN line. Each pattern is a regular expression that is matched against a
# command's words, joined by spaces, without the program's folder.

# Housekeeping that a locked image doesn't need, and commands that only print a message. They are dropped.
needless:
  - (pip[\d.]*|python[\d.]* -m pip)( -\S+)* install( -\S+)* pip( -\S+)*
  - (conda|mamba|micromamba) (init|shell init|shell hook)( .*)?
  - (conda|mamba) (update|upgrade)( -\S+| base| defaults| conda-forge| conda| mamba| pip)+
  - conda config( --system)? (--set (always_yes|auto_update_conda|auto_activate\w*|changeps1|show_channel_urls|solver|channel_priority|remote_\w+) \S+ ?)+
  - conda tos .*
  - python[\d.]* -m (ensurepip|pipx ensurepath)( .*)?|pipx ensurepath
  - (echo|printf|sync|hash)( .*)?
  - add-apt-repository( -\S+)* (ppa:deadsnakes/ppa|universe|multiverse)( -\S+)*
  - poetry config( --local)? (?!virtualenvs.in-project)(virtualenvs|installer)\.\S+ \S+|poetry env use( .*)?
  - pip[\d.]* config set global.(no-cache-dir|break-system-packages|trusted-host|timeout|progress_bar) \S+
  - rm( -\S+)* /usr/lib/python[\d.*]*/EXTERNALLY-MANAGED
# Commands that only print information. They are dropped with a note, since the author may rely on their output or their
# exit status.
only_report:
  - (conda|mamba|micromamba) (info|list|env list|config --show)( .*)?
  - (pip[\d.]*|python[\d.]* -m pip|uv pip) (list|freeze|show|check|debug)( .*)?
  - \S+ (--version|-V|-version)|(which|whereis|ls|pwd|printenv|uname|whoami|id|df|du|nproc|date)( .*)?|env|nvidia-smi
  - cat /etc/(\S*release|issue)
  - poetry check( .*)?
# Cleanup commands. They are dropped, unless an earlier command of the same RUN line stays a step and may leave files.
needless_alone:
  - (apt|apt-get|aptitude)( -\S+)* (clean|autoclean|autoremove|dist-clean)( all| autoclean| -\S+)*
  - (conda|mamba|micromamba) (clean|build purge-all)( .*)?
  - (pip[\d.]*|python[\d.]* -m pip|uv|poetry) cache (purge|clean|clear|prune|remove)( .*)?
  - find (/opt/conda|/usr/local|/usr/lib/python|\S*/\.?(venv|miniconda3?|conda))\S* .*-name (\*\.(py[co]|a|js\.map)|__pycache__) .*
# Commands that fix or redirect the apt sources of an image that `os` has replaced. envkiln takes its mirrors from the
# host's settings.
apt_source_fixes:
  - apt-key (del 7fa2af80|adv .*(nvidia|3bf863cc|7fa2af80|A4B469963BF863CC|F60F4B3D7FA2AF80).*)
  - rm( -\S+)*( /etc/apt/sources\.list\.d/\S+| /etc/apt/apt\.conf\.d/docker-clean)+
  - sed -i\S* .*((archive|security|ports)\\?\.ubuntu|(deb|security)\\?\.debian)\b.* /etc/apt/sources\.list\S*
# Commands that activate an environment. They are dropped, since the cell's only Python environment is always active.
activations:
  - (source|\.) (\S*/)?(activate|conda\.sh|mamba\.sh)( \S+)?
  - (source|\.) \S*/\.(local/bin|cargo)/env
  - (source|\.) \S*/\.bashrc
  - (conda|mamba|micromamba) (activate|deactivate)( \S+)?
# Cache folders. Removing them changes nothing, since no locked input leaves files there.
caches:
  - /var/(lib/apt/lists|cache/(apt|apk|yum|debconf)|log)(/.*|\*)?
  - (/root|/home/[^/]+)/\.cache(/(\*|pip|uv|pypoetry)(/.*)?)?
  - /opt/conda/pkgs(/.*)?
  - /(var/)?tmp/(\*|[^/]*cache[^/]*)

# Commands whose output is the same in every image. The code adds those that print the architecture.
outputs:
  uname: Linux
  uname -s: Linux
  which python: /opt/conda/bin/python
  which python3: /opt/conda/bin/python3

# These programs touch only the paths that they name, and those under `system_tools` also the system's own folders.
# Any other program may read and write anywhere, and may use the network.
offline:
  ["[", ".", basename, bunzip2, cat, cd, chgrp, chmod, chown, cp, cut, dirname, dos2unix, echo, "false", find, grep, gunzip,
   gzip, head, id, install, ln, ls, md5sum, mkdir, mv, nproc, patch, popd, printf, pushd, pwd, rm, rmdir, sed, set, sha1sum,
   sha256sum, sha512sum, sort, tail, tar, tee, test, touch, tr, "true", uname, unset, unxz, unzip, wc, which, addgroup,
   adduser, chpasswd, chsh, debconf-set-selections, dpkg, dpkg-reconfigure, fc-cache, groupadd, groupdel, groupmod,
   ldconfig, locale-gen, localedef, lsb_release, passwd, ssh-keygen, update-alternatives, update-ca-certificates,
   update-locale, userdel, useradd, usermod]
fetching: [add-apt-repository, apk, apt, apt-add-repository, apt-get, apt-key, apt-mark, aptitude, curl, dnf, gdown, git, gpg,
           ssh-keyscan, wget, yum]
writes_in_its_folder: '(gdown|patch|tar|unzip|git(?! (clone|config|lfs install)))( .*)?'
system_tools:
  [add-apt-repository, addgroup, adduser, apt, apt-add-repository, apt-get, apt-key, apt-mark, aptitude, chpasswd, chsh,
   dnf, dpkg, dpkg-reconfigure, groupadd, groupdel, groupmod, ldconfig, locale-gen, passwd, update-alternatives,
   update-ca-certificates, update-locale, userdel, useradd, usermod, yum]

# Locked inputs are installed before all steps. So once a step or a copied path matches one of these patterns, later
# commands of that kind must stay steps too. A pattern may match anywhere in the command. An unknown shell script counts
# as matching `apt`, `python` and `build`.
blocks_lifting:
  apt: '/etc/apt/(?!apt\.conf\.d/(docker-clean|keep-cache))|(add-apt-repository|apt-add-repository|apt-mark|debconf-set-selections|apt-key|dpkg -[irP]|dpkg --(inst|add-|unp|rem|pur))|\bapt(-get|itude)? .*\b(remove|purge|\S+\.deb)\b'
  python: >-
    \b(pip[\d.]*|conda|mamba|micromamba|poetry|pdm|pipenv|pixi|pyenv|mim|uv) (?!.*--no-deps).*\b(install|uninstall|remove|create|update|upgrade|sync|add|config|global|local|venv)\b|setup\.py .*\b(install|develop)|-m venv|virtualenv |(^|/)(pip\.conf|\.condarc)|/(etc|\.config)/uv/|\.netrc
  build: '\b(make|ninja|cmake)\b.*install\b|\bapt(-get|itude)? .*\binstall\b|dpkg -i|\b(tar|unzip|cp|mv|ln) .*/usr/(local|lib|include)'
  accounts: '\b(useradd|adduser|groupadd|addgroup|userdel|usermod|groupmod|groupdel)\b|/etc/(passwd|group|skel|login.defs|default/useradd)'
  fetch: 'git config.*(insteadof|insteadOf|credential|http\.)|\.netrc|\.gitconfig|\.git-credentials|\.wgetrc|\.curlrc|/etc/hosts|/\.ssh\b'

# Every image has these folders.
system_folders:
  [/, /bin, /boot, /dev, /etc, /etc/ld.so.conf.d, /etc/profile.d, /home, /lib, /lib64, /media, /mnt, /opt, /opt/conda,
   /opt/conda/bin, /opt/conda/lib, /proc, /root, /run, /sbin, /srv, /sys, /tmp, /usr, /usr/bin, /usr/include, /usr/lib,
   /usr/lib/x86_64-linux-gnu, /usr/lib/aarch64-linux-gnu, /usr/lib64, /usr/local, /usr/local/bin, /usr/local/include,
   /usr/local/lib, /usr/local/sbin, /usr/local/share, /usr/local/src, /usr/sbin, /usr/share, /usr/src, /var, /var/lib,
   /var/log, /var/run, /var/tmp]
# Debian and Ubuntu have these groups.
groups: {root: 0, adm: 4, sudo: 27, audio: 29, www-data: 33, video: 44, staff: 50, users: 100, nogroup: 65534}

# The cell's own Python replaces these Debian packages.
python_packages: '(lib)?python(?P<python>3\.\d+)?3?(?<!python)(-(dev|venv|pip|distutils|setuptools|wheel|full|minimal|tk|lib2to3|virtualenv))?|python(-dev)?-is-python3'
# The cell's Python can't import Debian's python3-NAME packages, so the matching PyPI project is installed too.
python_modules:
  {h5py: h5py, matplotlib: matplotlib, numpy: numpy, opencv: opencv-python, pandas: pandas, pil: pillow, psutil: psutil,
   requests: requests, scipy: scipy, sklearn: scikit-learn, yaml: pyyaml}
# Packages that are only available from the apt repository configured in NVIDIA's images.
from_nvidia: '(cuda|libcudnn|libnccl|libnvinfer|libnvonnx|libnvparsers|libcublas|libcufft|libcurand|libcusolver|libcusparse|libnpp|tensorrt|nsight|python3-libnvinfer).*'
# Recommended packages that apt installs by default, and that programs are known to rely on.
recommends:
  clang: [libc6-dev]
  cmake: [gcc, libc6-dev, make]
  g++: [libc6-dev]
  gcc: [libc6-dev]
  git: [less, openssh-client, patch]
  libgl1: [libgl1-mesa-dri]
  libtool: [libltdl-dev]
  autoconf: [automake]
  openssh-server: [xauth]
  poppler-utils: [poppler-data]
  python3-pip: [build-essential]

# Projects that are compiled as they are installed, each with the variables that its build reads. `*` stands for any
# project from a folder or a repository.
build_variables:
  "*": 'TORCH_CUDA_ARCH_LIST|FORCE_CUDA|CMAKE_ARGS|C(XX|PP)?FLAGS|LDFLAGS|SETUPTOOLS_SCM_\w+|\w*(BUILD|WITH)_\w*(OPS|CUDA|EXT)\w*|APEX_\w+|HOROVOD_\w+'
  deepspeed: DS_BUILD_\w+
  flash-attn: FLASH_ATTENTION_\w+
  horovod: HOROVOD_\w+
  llama-cpp-python: CMAKE_ARGS|FORCE_CMAKE|LLAMA_\w+|GGML_\w+
# Variables that don't change what an installer installs.
harmless_variables: >-
  DEBIAN_FRONTEND|DEBCONF_\w+|TZ|LANG|LC_ALL|PATH|MAX_JOBS|MAKEFLAGS|NVCC_THREADS|ACCEPT_EULA|(?i:\w+_proxy)|APT_INSTALL|PIP_INSTALL|GIT_CLONE|PYTHON\w+|CONDA_\w+|MAMBA_\w+|POETRY_\w+|VIRTUAL_ENV|PIP_\w*(TOKEN|PASSWORD|USERNAME)|(PIP|UV)_(NO_CACHE(_DIR)?|CACHE_DIR|DISABLE_PIP_VERSION_CHECK|(DEFAULT_|HTTP_)?TIMEOUT|ROOT_USER_ACTION|BREAK_SYSTEM_PACKAGES|PROGRESS_BAR|NO_PROGRESS|RETRIES|NO_WARN\w+|PREFER_BINARY|TRUSTED_HOST|COMPILE_BYTECODE|LINK_MODE|SYSTEM_PYTHON|PYTHON\w*|PROJECT_ENVIRONMENT|FROZEN|LOCKED|NO_SYNC|NO_DEV|NO_EDITABLE|(NO_)?MANAGED_PYTHON|UNMANAGED_INSTALL|NATIVE_TLS|CONCURRENT_\w+|TOOL_\w+|INSTALL_DIR|INDEX_STRATEGY|VERSION|NO_BUILD_ISOLATION|CERT|NO_INPUT|USER|(EXTRA_)?INDEX(_URL)?|DEFAULT_INDEX|FIND_LINKS)
# Any other variable that matches this sets an installer option, so the installer's command stays a step.
installer_variables: (PIP|UV)_\w+
# Variables that the programs under `fetching` read.
tool_variables: (DEB|APT|GIT|CURL|WGET|SSL|GNUPG|ACCEPT|NEEDRESTART)\w*|TZ|HOME|(?i:\w+_proxy)
