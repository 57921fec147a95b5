"""What counts as a credential, in a file and in a variable."""

import base64
import random

import pytest

from envkiln.judge.secrets.detector import secret_in_variable, secrets_in_file
from envkiln.model.editions import editions
from support import credentials
from support.credentials import generated, github_token, hexadecimal

HARMLESS_FILES = {
    "train.py": 'token = os.environ["HF_TOKEN"]\npad_token = "<pad>"\napi_key = args.api_key\npassword = getpass()\n',
    "names.py": 'API_KEY = "OPENAI_API_KEY"\nsort_key = "created_at_2"\nsecret = "sha256_crypt"\nkey = "layer1"\n',
    "README.md": "export HF_TOKEN=hf_" + "x" * 34 + "\npostgres://user:password@host/db\nAKIAIOSFODNN7EXAMPLE\n",
    "badge.md": f"![coverage](https://example.org/badge.svg?token={generated(1, 20)})\n",
    "compose.yaml": "POSTGRES_PASSWORD: postgres\nDB_PASSWORD: ${DB_PASSWORD}\nGH_TOKEN: ${{ secrets.TOKEN }}\n",
    "sample.env": "OPENAI_API_KEY=your-key-here\nDB_PASSWORD=changeme\nHF_TOKEN=\nSSH_KEY=~/.ssh/id_rsa\n",
    "package.json": '{"registry-auth-token": "^3.3.2", "password": "Passwort"}\n',
    "nsswitch.conf": "passwd: determined files\n",
    "en.yaml": "password: Please enter your password\n",
    "debian.txt": "passwd=1:4.13+dfsg1-1+deb12u1\n",
    "values.yaml": "existingSecret: pg-creds-v2\nDATA_KEY: imagenet1k\n",
    "uv.lock": f'hash = "sha256:{hexadecimal(2, 64)}"\n',
    "proteins.fasta": ">one\nMKVLAKIAGHWQERTYPLMNVCSDFGHKL\n",
    "image.ipynb": base64.b64encode(random.Random(3).randbytes(300_000)).decode(),
    "tests/test_login.py": f'password = "{generated(4, 20)}"\nKEY = """{credentials.private_key()}"""\n',
}


def found(path, *chunks):
    return [secret for secret in secrets_in_file(path, chunks) if not secret.is_a_sample_at(path)]


@pytest.mark.parametrize("path", credentials.in_files())
def test_a_credential_is_found_whatever_its_value(path):
    texts = [text.format(value) for text, value in (credentials.in_files(seed)[path] for seed in range(100))]
    assert [text for text in texts if not found(f"/app/{path}", text.encode())] == []


@pytest.mark.parametrize("path", HARMLESS_FILES)
def test_names_stand_ins_and_data_are_no_alarm(path):
    assert found(f"/app/{path}", HARMLESS_FILES[path].encode()) == []


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_that_windows_saved_is_read_too(encoding):
    (secret,) = found("/app/a.ps1", f"# Log in\r\n$hub = '{github_token()}'\r\n".encode(encoding))
    assert (secret.kind, secret.line) == ("a GitHub token", 2)


def test_a_token_is_found_across_chunks_and_in_a_checkpoints_settings():
    text = b"a line\n" * 5000 + github_token().encode()
    assert [secret.line for secret in found("/a.csv", text[:-20], text[-20:])] == [5001]
    assert found("/model.pt", b"PK\3\4\0\0X(\0\0\0" + github_token().encode() + b"\x94")


@pytest.mark.parametrize("name", credentials.in_variables())
def test_a_variable_is_judged_by_its_name_and_its_value(name):
    text, value = credentials.in_variables()[name]
    assert secret_in_variable(name, text.format(value)) and editions()[3].is_secret(name, text.format(value))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("PAD_TOKEN", "<pad>"),
        ("EOS_TOKEN", "endoftext"),
        ("TOKENIZERS_PARALLELISM", "false"),
        ("MAX_TOKEN", "131072"),
        ("GPG_KEY", hexadecimal(5, 40).upper()),
        ("REVISION", hexadecimal(6, 40)),
        ("PROMPT_KEY", "instruction_text"),
        ("MODEL_KEY", "models/v3/best.pt"),
        ("OPENAI_API_KEY", "EMPTY"),
        ("WANDB_API_KEY", "your-key-here"),
        ("GOOGLE_APPLICATION_CREDENTIALS", "creds/sa.json"),
        ("MLFLOW_TRACKING_AUTH", "kubernetes"),
        ("TLS_KEY", "/run/secrets/tls.key"),
        ("HF_HUB_DISABLE_IMPLICIT_TOKEN", "true"),
        ("REPOSITORY", "ssh://git@example.org:2222/team/a@v1"),
    ],
)
def test_a_harmless_variable_is_kept(name, value):
    assert not secret_in_variable(name, value) and not editions()[3].is_secret(name, value)
