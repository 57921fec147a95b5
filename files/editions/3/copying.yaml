# What is never taken from a folder that the user names. Patterns are written as in .gitignore.
# Editions 1 and 2 have no such table, and leave out the credentials and outputs of this one.
copying:
  credentials:
    names:
      [.env, .env.*, "!.env.example", "!.env.sample", "!.env.template", "!.env.dist", .envrc, .netrc, _netrc, .pypirc,
       .pgpass, .my.cnf, .git-credentials, .vault-token, .s3cfg, .boto, .databrickscfg, .dockercfg, .htpasswd,
       .aws/, .azure/, .gnupg/, .kube/, .kaggle/, .oci/, .ngc/, "**/.config/gcloud/", "**/.config/gh/",
       "**/.config/rclone/", "**/.docker/config.json", "**/.huggingface/token", "**/huggingface/token",
       "**/huggingface/stored_tokens", "**/.streamlit/secrets.toml", "**/.dvc/config.local", kaggle.json,
       id_rsa, id_dsa, id_ecdsa, id_ed25519, id_ecdsa_sk, id_ed25519_sk, "*.p12", "*.pfx", "*.ppk", "*.keytab",
       "*.tfstate", "*.tfstate.backup"]
    # Each is a regular expression for a file's first bytes. Code that merely holds a key is copied, and the gate
    # refuses it, since an image without that code would be wrong.
    contents:
      - '\s*(?:-----BEGIN (?s:.*?))?-----BEGIN [A-Z ]*PRIVATE KEY'
      - '(?:Bag Attributes|Private-Key:)(?s:.*?)-----BEGIN [A-Z ]*PRIVATE KEY'
      - '\s*\{\s*"type":\s*"service_account",(?s:.*?)"private_key":\s*"-----BEGIN'
  outputs:
    names:
      ["*_amd64.sif", "*_arm64.sif", "*_amd64.sqsh", "*_arm64.sqsh", "*_amd64.oci.tar", "*_arm64.oci.tar",
       "*_amd64.docker.tar", "*_arm64.docker.tar", ".*.json.lock"]
    contents:
      # A release manifest, and the report.
      - '\{\n  "format": \d+,\n(?:  "version": .*\n)?  "(?:images|exports|machine_images)": \[\s+\{\s*"(?:cell|name)": ".*?",\s+"(?:platform|cloud)"'
      - '<!doctype html>\n<html lang="en">\n<head>\n(?:<meta .*\n){2}<meta .*"default-src ''none''; style-src ''sha256-.*\n<title>.*\n<style>'
  # A folder that holds one of these is a layout or a rendered folder.
  marks_of_outputs: [.envkiln-inputs, .rendered]
  # These are outputs if they lie beside a layout, as they do in build/.
  beside_a_layout: [export, cloud, slurm]
  # A folder that holds one of these is a virtual environment or a tool's cache.
  marks_of_environments: [pyvenv.cfg, CACHEDIR.TAG, conda-meta/history]
