description: A Ray node as KubeRay starts and probes it
features: [kubernetes]

checks:
  KubeRay's programs are there: |
    command -v wget >/dev/null || { echo "wget is missing, so KubeRay's probes would fail"; exit 1; }
    command -v ray >/dev/null || { echo "ray is not on PATH; the ray feature brings it"; exit 1; }
    bash -lc 'command -v ray' >/dev/null || { echo "a login shell, which KubeRay may use, loses ray from PATH"; exit 1; }
  a head passes KubeRay's probes, and runs a task:
    env:
      HOME: /tmp
      RAY_AUTH_TOKEN: probe
      RAY_USAGE_STATS_ENABLED: 0
      RAY_USAGE_STATS_REPORT_URL: none
      # This keeps Ray on loopback.
      RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER: 0
    script: |
      python3 -c 'import ray.dashboard.optional_deps' 2>&1 | tail -1 | grep . &&
        { echo "the dashboard, which answers the probes, needs ray[default]"; exit 1; }
      # Without this file, a head asks the clouds' metadata services where it runs.
      echo '{}' >ray_bootstrap_config.yaml
      ray start --head --num-cpus=1 --object-store-memory=100000000 --dashboard-agent-listen-port=52365 >log 2>&1 ||
        { tail -10 log; echo "ray start failed"; exit 1; }
      timeout 300 python3 - <<'END'
      import sys, time, urllib.request, ray

      for probe in ("52365/api/local_raylet_healthz", "8265/api/gcs_healthz"):
          for _ in range(120):
              try:
                  if b"success" in urllib.request.urlopen("http://localhost:" + probe, timeout=10).read():
                      break
              except OSError:
                  pass
              time.sleep(0.5)
          else:
              sys.exit("localhost:{} never reports success, so KubeRay would restart the pod".format(probe))
      ray.init("auto", logging_level="error")
      assert ray.get(ray.remote(lambda: 6 * 7).remote(), timeout=120) == 42
      END
