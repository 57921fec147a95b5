# shellcheck shell=bash
. /mnt/scripts/steps.sh

add_account det-nobody 65533 65533 /var/lib/det-nobody
write_file /etc/nsswitch.conf 644 0:0 'passwd:    determined files
group:     determined files
shadow:    determined files
gshadow:   files
hosts:     files dns
networks:  files
protocols: db files
services:  db files
ethers:    db files
rpc:       db files
netgroup:  nis
'
make_folder /etc/determined/conda.d 0:0
make_folder /var/run/sshd 0:0
make_folder /usr/local/lib/envkiln-profile 0:0
copy_folder /mnt/local-profiler /usr/local/lib/envkiln-profile 0:0
make_link ../lib/envkiln-profile/envkiln_profile.py /usr/local/bin/envkiln-profile 0:0
write_file /opt/conda/lib/python3.9/site-packages/envkiln_user.py 644 0:0 'import os, pwd

try:
    "USER" in os.environ or pwd.getpwuid(os.getuid())
except KeyError:
    os.environ["USER"] = "uid%d" % os.getuid()
'
write_file /opt/conda/lib/python3.9/site-packages/envkiln_user.pth 644 0:0 'import envkiln_user
'
write_file /opt/conda/conda-meta/history 644 0:0 '==> 2020-01-01 00:00:00 <==
# cmd: envkiln build
# update specs: ['"'"'google-cloud-sdk'"'"', '"'"'jupyterlab'"'"', '"'"'pip'"'"', '"'"'py-spy'"'"', '"'"'python'"'"', '"'"'pytorch'"'"']
'
write_file /opt/conda/conda-meta/pinned 644 0:0 'python 3.9.*
cuda-version 11.3 hbc958af_3
cudatoolkit 11.3.1 hb98b00a_13
pytorch 1.11.0 cuda112py39hda16ee4_0
'
write_file /opt/conda/.condarc 644 0:0 '{"channels": ["conda-forge"], "channel_priority": "strict", "auto_update_conda": false}
'
finish
