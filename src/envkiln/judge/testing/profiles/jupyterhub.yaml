description: A server that JupyterHub spawns as any uid, with an empty volume over /home/jovyan
features: [kubernetes]
user: 12345:100
files:
  /home/jovyan: {}

checks:
  the home is the user's volume: |
    [ "$HOME" = /home/jovyan ] ||
      { echo "HOME is $HOME for a uid with no name, so its work would miss the volume; set it to /home/jovyan"; exit 1; }
  nothing lies under the user's volume:
    user: root
    script: |
      hidden=$(find /home/jovyan ! -type d ! -name .bashrc ! -name .profile ! -name .bash_logout 2>/dev/null | head -5)
      [ -z "$hidden" ] || { echo "the user's volume hides:" $hidden; exit 1; }
  the server takes the hub's word for a user, and starts a kernel: |
    command -v jupyterhub-singleuser >/dev/null ||
      { echo "jupyterhub-singleuser is not on PATH; the jupyterhub feature brings it"; exit 1; }
    cat >hub.py <<'END'
    import http.server, json

    class Hub(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            user = {"kind": "user", "name": "ada", "admin": False, "groups": [], "scopes": ["access:servers!user=ada"]}
            self.wfile.write(json.dumps(user).encode())

        do_POST = do_GET

    http.server.HTTPServer(("127.0.0.1", 8081), Hub).serve_forever()
    END
    python3 hub.py >/dev/null 2>&1 &
    export JUPYTERHUB_API_URL=http://127.0.0.1:8081/hub/api JUPYTERHUB_API_TOKEN=server JUPYTERHUB_CLIENT_ID=server \
      JUPYTERHUB_USER=ada JUPYTERHUB_SERVICE_PREFIX=/user/ada/ JUPYTERHUB_SERVICE_URL=http://127.0.0.1:8888/user/ada/ \
      JUPYTERHUB_OAUTH_ACCESS_SCOPES='["access:servers!user=ada"]'
    cd "$IMAGE_WORKDIR"
    # Spawners keep the entrypoint, which the feature's images have under this name.
    timeout 180 $(command -v envkiln-jupyter) jupyterhub-singleuser >/tmp/log 2>&1 &
    until (: </dev/tcp/127.0.0.1/8888) 2>/dev/null; do
      kill -0 $! 2>/dev/null || { tail -8 /tmp/log; echo "jupyterhub-singleuser did not start"; exit 1; }
      sleep 0.5
    done
    python3 - <<'END' || { grep -E '^\w*Error|^\[E' /tmp/log | tail -5; exit 1; }
    import sys, urllib.error, urllib.request
    for path, data, what in (("api/kernels", b"{}", "no kernel starts"), ("lab", None, "JupyterLab is not served")):
        request = urllib.request.Request("http://127.0.0.1:8888/user/ada/" + path, data, {"Authorization": "token ada"})
        try:
            urllib.request.urlopen(request, timeout=120)
        except OSError as error:
            sys.exit("{}: {}".format(what, error))
    END
