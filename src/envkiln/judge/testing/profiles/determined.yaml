description: A Determined task, as a uid that only the files in /run/determined/etc know
user: 54321:54321
env:
  HOME: /run/determined/workdir
  PYTHONUSERBASE: /run/determined/pythonuserbase
files:
  /run/determined: {}
  /run/determined/workdir: {}
  /run/determined/etc/passwd: {text: "task-user:x:54321:54321::/run/determined/workdir:/bin/bash\n"}
  /run/determined/etc/group: {text: "task-group:x:54321:\n"}
  # In a real task root owns this file with mode 600, so the task can't read it.
  /run/determined/etc/shadow: {text: "task-user:!!:::::::\n", mode: "000"}

checks:
  the start-up script's programs are there: |
    for program in getent python3 ssh /usr/sbin/sshd /usr/lib/openssh/sftp-server; do
      command -v $program >/dev/null || { echo "$program is missing; the determined feature brings it"; exit 1; }
    done
    ls --version | grep -q GNU || { echo "coreutils are not GNU's"; exit 1; }
    python3 -c 'import sys; sys.exit("Determined needs Python 3.8 or later" if sys.version_info < (3, 8) else 0)'
  the task's uid has a name: |
    [ "$(id -un):$(id -gn)" = task-user:task-group ] ||
      { echo "libnss_determined.so.2 is missing, or /etc/nsswitch.conf doesn't name determined"; exit 1; }
  ssh and sftp log in as the task's user: |
    cd
    ssh-keygen -q -t ed25519 -N '' -f key
    /usr/sbin/sshd -f /dev/null -E "$HOME/sshd.log" -h "$HOME/key" -p 2222 -o ListenAddress=127.0.0.1 -o PidFile=none \
      -o UsePAM=no -o StrictModes=yes -o "AuthorizedKeysFile=$HOME/key.pub" -o 'Subsystem=sftp /usr/lib/openssh/sftp-server'
    options=(-i key -o Port=2222 -o BatchMode=yes -o StrictHostKeyChecking=no -o ConnectionAttempts=20 -o LogLevel=error)
    name=$(ssh "${options[@]}" 127.0.0.1 id -un) || { cat sshd.log; exit 1; }
    [ "$name" = task-user ] || { echo "ssh logged in as $name"; exit 1; }
    echo 'ls -l' | sftp "${options[@]}" -b - 127.0.0.1 | grep -q task-user || { echo "sftp didn't name the user"; exit 1; }
  sshd has its folder, and no host key:
    user: root
    script: |
      [ -d /var/run/sshd ] || { echo "/var/run/sshd is missing"; exit 1; }
      ! ls /etc/ssh/ssh_host_*key 2>/dev/null || { echo "every container would share these host keys"; exit 1; }
  pip installs for the user: |
    [ -z "${PYTHONNOUSERSITE:-}" ] || { echo "PYTHONNOUSERSITE hides what pip --user installs"; exit 1; }
    python3 - <<'END'
    import zipfile
    files = {"METADATA": "Metadata-Version: 2.1\nName: probe\nVersion: 1\n", "RECORD": "",
             "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"}
    with zipfile.ZipFile("probe-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("probe.py", "")
        for name, text in files.items():
            wheel.writestr("probe-1.dist-info/" + name, text)
    END
    python3 -m pip install --user --no-index probe-1-py3-none-any.whl
    python3 -c 'import probe'
  installed packages fit together: python3 -m pip check
  the determined package is left to the task:
    user: root
    script: |
      ! python3 -m pip show --quiet determined 2>/dev/null || { echo "the image has determined itself"; exit 1; }
      [ -z "$(ls -A /run/determined 2>/dev/null)" ] || { echo "tasks mount over /run/determined"; exit 1; }
  JupyterLab answers: |
    jupyter lab --no-browser --ip=127.0.0.1 --port=8888 --ServerApp.token=probe --ServerApp.root_dir="$HOME" >log 2>&1 &
    until curl -fs 'http://127.0.0.1:8888/lab?token=probe' | grep -q JupyterLab; do
      kill -0 $! 2>/dev/null || { cat log; echo "JupyterLab did not start; the notebook feature brings it"; exit 1; }
      sleep 0.5
    done
  TensorBoard answers, with its profile plugin: |
    tensorboard --logdir "$HOME" --host 127.0.0.1 --port 6006 --load_fast false >log 2>&1 &
    until curl -fs http://127.0.0.1:6006/data/plugins_listing >plugins; do
      kill -0 $! 2>/dev/null || { cat log; echo "TensorBoard did not start"; exit 1; }
      sleep 0.5
    done
    python3 -m pip show --quiet tensorboard-plugin-profile && grep -q '"profile"' plugins ||
      { cat log; echo "tensorboard-plugin-profile is not installed, or does not load"; exit 1; }
  det-nobody can write to its home:
    user: det-nobody
    script: |
      [ "$(id -u):$(id -g)" = 65533:65533 ] || { echo "det-nobody is not 65533:65533"; exit 1; }
      touch "$HOME/probe"
