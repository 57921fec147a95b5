# The files that are left out when a user's folder is copied into an image. `names` use the syntax of .gitignore.
# Editions 1 and 2 have no such table, so they use `credentials` and `outputs` from this one.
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
    # Regular expressions that match the first bytes of a file. Source code that only contains a key somewhere is still
    # copied, because an image without that code would be wrong. The gate then refuses the image.
    contents:
      - '\s*(?:-----BEGIN (?s:.*?))?-----BEGIN [A-Z ]*PRIVATE KEY'
      - '(?:Bag Attributes|Private-Key:)(?s:.*?)-----BEGIN [A-Z ]*PRIVATE KEY'
      - '\s*\{\s*"type":\s*"service_account",(?s:.*?)"private_key":\s*"-----BEGIN'
  outputs:
    names:
      ["*_amd64.sif", "*_arm64.sif", "*_amd64.sqsh", "*_arm64.sqsh", "*_amd64.oci.tar", "*_arm64.oci.tar",
       "*_amd64.docker.tar", "*_arm64.docker.tar", ".*.json.lock"]
    contents:
      # These match a release manifest and the HTML report.
      - '\{\n  "format": \d+,\n(?:  "version": .*\n)?  "(?:images|exports|machine_images)": \[\s+\{\s*"(?:cell|name)": ".*?",\s+"(?:platform|cloud)"'
      - '<!doctype html>\n<html lang="en">\n<head>\n(?:<meta .*\n){2}<meta .*"default-src ''none''; style-src ''sha256-.*\n<title>.*\n<style>'
  # A folder that contains one of these files is envkiln's own output: an OCI layout or a rendered folder.
  marks_of_outputs: [.envkiln-inputs, .rendered]
  # Folders with these names count as outputs if they are next to an OCI layout, as they are in build/.
  beside_a_layout: [export, cloud, slurm]
  # A folder that contains one of these files is a virtual environment or a tool's cache.
  marks_of_environments: [pyvenv.cfg, CACHEDIR.TAG, conda-meta/history]
