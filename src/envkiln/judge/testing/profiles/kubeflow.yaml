description: A Kubeflow notebook, as uid 1000 with an empty volume over /home/jovyan
features: [kubernetes]
user: 1000:100
env: {NB_PREFIX: /notebook/team/probe}
files:
  /home/jovyan: {}

checks:
  uid 1000 is jovyan, at home on the volume: |
    [ "$(id -un 2>/dev/null)" = jovyan ] || { echo "uid 1000 is not named jovyan; the kubeflow feature adds it"; exit 1; }
    [ "$HOME" = /home/jovyan ] || { echo "HOME is $HOME, and Kubeflow's volume is at /home/jovyan"; exit 1; }
  nothing lies under the user's volume:
    user: root
    script: |
      hidden=$(find /home/jovyan ! -type d ! -name .bashrc ! -name .profile ! -name .bash_logout 2>/dev/null | head -5)
      [ -z "$hidden" ] || { echo "the user's volume hides:" $hidden; exit 1; }
  port 8888 serves the prefix, to Kubeflow's frame and without a login: |
    cd "$IMAGE_WORKDIR"
    python3 - <<'END'
    import json, os, subprocess, sys, time, urllib.error, urllib.request

    prefix, record = os.environ["NB_PREFIX"], "/usr/share/envkiln/spec.json"
    spec = json.load(open(record)) if os.path.exists(record) else {}
    # A check can learn the command only from envkiln's record. Without one, the image's JupyterLab is tried.
    command = ["jupyter", "lab", "--ip=0.0.0.0", "--ServerApp.base_url=" + prefix, "--ServerApp.token=",
               "--ServerApp.allow_origin=*"]
    if "bytecode" in spec:
        command = [*(spec.get("entrypoint") or ()), *(spec.get("command") or ())]
    if not command:
        sys.exit("the image has no command, and Kubeflow gives none; the kubeflow feature sets one")

    def fail(cause):
        sys.exit("".join(open("/tmp/log").readlines()[-6:]) + cause)

    server = subprocess.Popen(["env", "--", *command], stdout=open("/tmp/log", "w"), stderr=subprocess.STDOUT)
    deadline = time.time() + 120
    while True:
        try:
            # Avoid 127.0.0.1, since the gateway can't reach a server that listens only there.
            answer = urllib.request.urlopen("http://127.0.0.2:8888" + prefix + "/", timeout=60)
            break
        except urllib.error.HTTPError as error:
            fail("it answers {} under $NB_PREFIX".format(error.code))
        except OSError:
            if server.poll() is not None:
                fail("`{}` ended without serving port 8888".format(" ".join(command)))
            if time.time() > deadline:
                fail("nothing listens on port 8888 of every address")
            time.sleep(0.5)
    if "/login" in answer.url:
        sys.exit("it asks for a token or password, which Kubeflow's users don't have")
    if answer.headers["Access-Control-Allow-Origin"] != "*":
        sys.exit("it doesn't send Access-Control-Allow-Origin: *, which Kubeflow's frame needs")
    END
