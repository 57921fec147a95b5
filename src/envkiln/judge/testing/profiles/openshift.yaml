description: Kubernetes, with a random uid in group 0
features: [kubernetes]
user: 1000680000:0

checks:
  Determined's users win over the entry that OpenShift adds: |
    line=$(grep '^passwd:' /etc/nsswitch.conf)
    [[ $line != *determined* || $line =~ ^passwd:[[:space:]]*determined ]] ||
      { echo "determined must come first in /etc/nsswitch.conf, which has: $line"; exit 1; }
  group 0 can write to the working folder: |
    [ "$IMAGE_WORKDIR" = / ] || touch "$IMAGE_WORKDIR/.probe" ||
      { echo "group 0 can't write to $IMAGE_WORKDIR; list it under files, with mode 775"; exit 1; }
