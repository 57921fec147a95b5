context:
  Dockerfile: |
    ARG PYTHON=3.11
    FROM python:${PYTHON}-slim AS builder
    ARG TQDM=4.66.1
    RUN python -m venv /opt/venv
    ENV PATH="/opt/venv/bin:$PATH" ONLY_IN_THE_BUILDER=1
    WORKDIR /build
    COPY pyproject.toml ./
    COPY src ./src
    RUN pip install --no-cache-dir "tqdm==${TQDM}" .
    RUN mkdir /out && tokens --vocabulary > /out/vocabulary.txt

    FROM builder AS lint
    RUN pip install --no-cache-dir pyflakes && pyflakes src

    FROM python:${PYTHON}-slim AS runtime
    ARG RELEASE
    ARG CHANNEL=stable
    COPY --from=builder /opt/venv /opt/venv
    COPY --from=builder /out/vocabulary.txt /srv/tokens/
    ENV PATH="/opt/venv/bin:$PATH" \
        TOKENS_RELEASE=${RELEASE}-${CHANNEL}
    WORKDIR /srv/tokens
    USER 65534:65534
    CMD ["tokens", "to be or not to be"]
  pyproject.toml: |
    [build-system]
    requires = ["flit-core>=3.9,<4"]
    build-backend = "flit_core.buildapi"

    [project]
    name = "team-tokens"
    version = "1.4.0"
    description = "Turns words into numbers."
    dependencies = ["python-dateutil"]
    scripts = {tokens = "team_tokens:main"}
  src/team_tokens/__init__.py: |
    import os, sys
    import dateutil.parser, tqdm

    def main():
        if sys.argv[1] == "--vocabulary":
            print("be not or to")
            return
        words = open("vocabulary.txt").read().split()
        print(os.environ["TOKENS_RELEASE"], tqdm.__version__, *map(words.index, sys.argv[1].split()))
build_args: {PYTHON: "3.12", TQDM: 4.66.5, RELEASE: r17}
pip: [team-tokens, tqdm]
absent_pip: [pyflakes, flit-core]
variables: [TOKENS_RELEASE]
unset: [ONLY_IN_THE_BUILDER, PYTHON, TQDM, RELEASE, CHANNEL]
paths: [/srv/tokens]
absent_paths: [/build, /out]
output: r17-stable 4.66.5 3 0 2 1 3 0
