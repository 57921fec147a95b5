description: Slurm with Pyxis and enroot
features: [hpc]

checks:
  every variable fits on a line of /etc/environment: |
    for name in $(compgen -e); do
      [[ ${!name} != *$'\n'* ]] || { echo "$name has a line break, and enroot reads one variable to a line"; exit 1; }
    done
  it starts on a node without InfiniBand: |
    case ${MELLANOX_VISIBLE_DEVICES:-void} in
      void | none) ;;
      *) echo "with MELLANOX_VISIBLE_DEVICES set, enroot mounts over /sys/class/infiniband, and fails where there is none"
         echo "hint: take it out of env; envkiln lock --upgrade takes it out of the rdma feature"; exit 1 ;;
    esac
