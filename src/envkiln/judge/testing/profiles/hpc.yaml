description: What Pyxis and Apptainer share. They run as the host's user, and mount over some folders.
features: [kubernetes]

checks:
  nothing lies where the host's folders are mounted:
    user: root
    script: |
      hidden=$(find /home /root /tmp -mindepth 1 ! -type d ! -name .bashrc ! -name .profile ! -name .bash_logout | head -5)
      [ -z "$hidden" ] || { echo "the runtime mounts over:" $hidden; exit 1; }
  the host's driver is not shadowed: |
    found=$({ ldconfig -p | sed -n 's/.* => //p'; IFS=:; for folder in ${LD_LIBRARY_PATH:-} /opt/conda/lib; do
      ls -d "$folder"/* 2>/dev/null; done; } | grep '/libcuda\.so' || true)
    [ -z "$found" ] || { echo "this libcuda would be loaded instead of the host's:" $found; exit 1; }
