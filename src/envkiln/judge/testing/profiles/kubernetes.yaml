description: Any uid, with no entry in passwd, no home, a read-only root and no entrypoint
user: 12345:12345

checks:
  Python is on PATH without an entrypoint: |
    # A slim image has no pip.
    if grep -qs '^  "slim": true' /usr/share/envkiln/spec.json; then python3 --version; else python3 -m pip --version; fi ||
      { echo "ENV alone must put python3 with pip on PATH; it is $PATH"; exit 1; }
  any uid can read the software: |
    closed=$(find /opt /usr "$IMAGE_WORKDIR" -xdev \( -path /etc -o -path /root -o -path /var -o -path /run \
      -o -path '/tmp/envkiln-*' \) -prune -o ! -type l \( ! -perm -o=r -o -type d ! -perm -o=x \) -print | head -5)
    [ -z "$closed" ] || { echo "only their owner can read:" $closed; exit 1; }

when:
  - unless: {cuda: none}
    checks:
      the NVIDIA runtime is asked for GPUs: |
        case ${NVIDIA_VISIBLE_DEVICES:-} in '' | void | none)
          echo "NVIDIA_VISIBLE_DEVICES names no GPU, so the runtime gives the container none"; exit 1
        esac
        case ,${NVIDIA_DRIVER_CAPABILITIES:-}, in *,compute,* | ,all,) ;; *)
          echo "NVIDIA_DRIVER_CAPABILITIES lacks compute, so the runtime leaves libcuda out"; exit 1
        esac
      the image states the driver that it needs: |
        [ -n "${NVIDIA_REQUIRE_CUDA:-}" ] || { echo "NVIDIA_REQUIRE_CUDA is not set"; exit 1; }
