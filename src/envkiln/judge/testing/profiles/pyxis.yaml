description: Slurm with Pyxis and enroot
features: [hpc]

checks:
  every variable fits on a line of /etc/environment: |
    for name in $(compgen -e); do
      [[ ${!name} != *$'\n'* ]] || { echo "$name has a line break, and enroot reads one variable to a line"; exit 1; }
    done
