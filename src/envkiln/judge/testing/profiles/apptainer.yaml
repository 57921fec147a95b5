description: Apptainer and Singularity
features: [hpc]

checks:
  no variable changes when a shell evaluates it: |
    for name in $(compgen -e); do
      [[ ${!name} != *[\$\`]* ]] || { echo "$name contains \$ or \`, which Apptainer's shell would evaluate"; exit 1; }
    done
