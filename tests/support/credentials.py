"""Made-up credentials in the real formats. They are generated, so that no scanner takes this repository for a leak."""

import random
import string

import trustme

_ALNUM, _HEX = string.ascii_letters + string.digits, "0123456789abcdef"


def generated(seed, length, alphabet=_ALNUM):
    return "".join(random.Random(seed).choices(alphabet, k=length))


def hexadecimal(seed, length):
    return generated(seed, length, _HEX)


def private_key():
    return trustme.CA().private_key_pem.bytes().decode()


def github_token(seed=0):
    return "ghp_" + generated(f"github {seed}", 36)


def hugging_face_token(seed=0):
    return "hf_" + generated(f"hub {seed}", 34, string.ascii_letters)


def in_files(seed=0):
    """For each file that is not named like a credential: its text, with `{}` for the value, and the value."""

    def word(name, length, *alphabet):
        return generated(f"{name} {seed}", length, *alphabet)

    return {
        "train.py": ("login(token='{}')\n", hugging_face_token(seed)),
        "deploy.sh": ("git clone https://{}@git.example.org/a.git\n", github_token(seed)),
        "s3.py": ('client = S3(aws_access_key_id="{}")\n', "AKIA" + word("aws", 16, string.ascii_uppercase + "234567")),
        "s3.ini": ("[default]\naws_secret_access_key = {}\n", word("aws secret", 40)),
        "chat.ipynb": (
            '{{"source": ["import openai\\n", "client = OpenAI(api_key=\\"{}\\")"]}}\n',
            f"sk-proj-{word('openai', 40)}T3BlbkFJ{word('openai 2', 40)}",
        ),
        "judge.js": ("const client = new Client('{}')\n", f"sk-ant-api03-{word('anthropic', 93)}AA"),
        "track.py": ("wandb.login(key='{}')\n", word("wandb", 40, _HEX)),
        "config.yaml": ("database:\n  password: {}\n", "swordfish" + word("plain", 4, string.ascii_lowercase)),
        "settings.py": ('DATABASE = "postgresql://app:{}@db.example.org/app"\n', word("postgres", 14) + "7"),
        "appsettings.json": ('{{"db": "Server=db;User Id=sa;Password={};"}}\n', word("mssql", 12) + "4!"),
        "notify.py": ('HOOK = "https://hooks.slack.com/services/T01AB/B02CD/{}"\n', word("slack", 24)),
        "pip.conf": ("[global]\nindex-url = https://ci:{}@index.example.org/simple\n", word("index", 20)),
        ".npmrc": ("//registry.example.org/:_authToken={}\n", "npm_" + word("npm", 36)),
        "fetch.sh": ('curl -H "Authorization: Bearer {}" https://example.org\n', word("bearer", 40)),
        "data.txt": ("https://example.org/data.tar?sv=2024&sig={}\n", word("signature", 44)),
        "README.md": ("Run it with `export GITLAB={}`.\n", "glpat-" + word("gitlab", 20)),
        "secrets/db_password.txt": ("{}\n", word("file", 18)),
        "tests/conftest.py": ("KEY = '{}'\n", "AIza" + word("google", 35)),
        "docker-config.json": ('{{"auths": {{"example.org": {{"auth": "{}"}}}}}}\n', word("docker", 32)),
        "test.py": ('openai.api_key = "{}"\n', "sk-" + word("evaluation", 48)),
        "comet.py": ('os.environ.setdefault("COMET_API_KEY", "{}")\n', word("comet", 32, _HEX)),
        "pod.yaml": ("env:\n  - name: AWS_SECRET_ACCESS_KEY\n    value: {}\n", word("pod", 40)),
        "setup.sh": ("aws configure set aws_secret_access_key {}\n", word("configure", 40, _HEX)),
        "get.sh": ("curl -fsS -u ci:{} https://example.org\n", word("curl", 12) + "3"),
        "typed.py": ('API_KEY_MISTRAL: Optional[str] = "{}"\n', word("mistral", 32, _HEX)),
        "at.py": ('DATABASE = "postgresql://ml:{}@db/ml"\n', "P@" + word("at", 10) + "1"),
        "prod.env": ("JWT_SECRET={}\n", word("jwt", 32, _HEX)),
    }


def in_credential_files():
    """Likewise for the files that no folder's copy has."""
    key = private_key()
    return {
        ".env": ("SOMETHING={}\n", generated("env", 24)),
        ".netrc": ("machine example.org login ci password {}\n", generated("netrc", 24)),
        ".aws/credentials": ("[default]\naws_secret_access_key = {}\n", generated("aws file", 40)),
        ".pypirc": ("[pypi]\npassword = {}\n", generated("pypirc", 40)),
        "keys/deploy": (key.replace(key.splitlines()[1], "{}"), key.splitlines()[1]),
    }


def in_variables():
    """For each variable: its text, with `{}` for the value, and the value."""
    return {
        "PGPASSWORD": ("{}", "marmalade" + generated("pg", 3)),
        "OPENAI_KEY": ("{}", "sk-" + generated("old openai", 48)),
        "WANDB_KEY": ("{}", hexadecimal("wandb variable", 40)),
        "DATABASE_URL": ("postgres://app:{}@db.example.org:5432/app", generated("url", 16)),
        "STORAGE": ("AccountName=team;AccountKey={}==;EndpointSuffix=example.org", generated("azure", 86)),
        "MODELS": ("https://{}@git.example.org/models.git", generated("user", 30) + "5"),
        "DATA": ("https://example.org/data.tar?token={}", generated("query", 32)),
        "DB_PASSWORD_RO": ("{}", "quince" + generated("ro", 3)),
        "S3_KEY": ("{}", hexadecimal("s3", 40)),
        "AWS_SECRET_ACCESS_KEY": ("/{}", "Z" + generated("slash", 38)),
        "HUB": ("{}", hugging_face_token("variable")),
    }
