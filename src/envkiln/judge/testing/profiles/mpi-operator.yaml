description: The pods of an MPIJob without root, with the operator's key folder, hostfile and variables
user: mpiuser
env:
  OMPI_MCA_orte_default_hostfile: /etc/mpi/hostfile
  OMPI_MCA_orte_keep_fqdn_hostnames: true
files:
  /home/mpiuser/.ssh: {}
  /etc/mpi: {}
  # Avoid 127.0.0.1, where mpirun would start a rank without ssh.
  /etc/mpi/hostfile: {text: "127.0.0.2 slots=1\n"}

checks:
  the image holds no host key:
    user: root
    script: |
      ! ls /etc/ssh/ssh_host_*key 2>/dev/null || { echo "every container would share these host keys"; exit 1; }
  ssh goes to a worker's port 2222, and asks nothing: |
    command -v ssh >/dev/null || { echo "ssh is missing; the mpi-operator feature brings it"; exit 1; }
    ssh -G 127.0.0.2 >settings 2>/dev/null
    grep -qx 'port 2222' settings || { echo "ssh would go to $(grep '^port ' settings), and not 2222"; exit 1; }
    grep -qEx 'stricthostkeychecking (false|accept-new)' settings ||
      { echo "ssh would ask about a worker's host key; it needs StrictHostKeyChecking no"; exit 1; }
  sshd takes the job's key, and mpirun logs in to the hostfile's worker: |
    for program in mpirun ssh /usr/sbin/sshd; do
      command -v $program >/dev/null || { echo "$program is missing; the mpi-operator feature brings it"; exit 1; }
    done
    ssh-keygen -q -t ecdsa -b 521 -N '' -f ~/.ssh/id_rsa
    cp ~/.ssh/id_rsa.pub ~/.ssh/authorized_keys
    # The volume of a Kubernetes Secret has this mode.
    chmod 1777 ~/.ssh
    /usr/sbin/sshd -De -f ~/.sshd_config -o ListenAddress=127.0.0.2 2>sshd.log &
    until grep -q listening sshd.log; do
      kill -0 $! 2>/dev/null || { cat sshd.log; echo "sshd doesn't start without root"; exit 1; }
      sleep 0.2
    done
    found=$(ssh -o BatchMode=yes 127.0.0.2 'command -v mpirun || true') ||
      { tail -5 sshd.log; echo "the job's key doesn't log in"; exit 1; }
    [ "$found" = "$(command -v mpirun)" ] || { echo "a command that comes over ssh doesn't get the image's PATH"; exit 1; }
    # Only the login counts: Open MPI 5's daemon won't call back over loopback, which is all that a check has.
    timeout 60 mpirun -n 1 true >mpirun.log 2>&1 || true
    [ "$(grep -c '^Accepted' sshd.log)" -ge 2 ] ||
      { tail -8 mpirun.log; echo "mpirun did not go to the host in /etc/mpi/hostfile"; exit 1; }
