context:
  Dockerfile: |
    FROM python:3.12-slim
    LABEL org.opencontainers.image.title="scorer"
    ENV PYTHONUNBUFFERED=1 \
        PYTHONDONTWRITEBYTECODE=1 \
        GREETING="good day" \
        PORT=8080
    RUN apt-get update \
     && apt-get install -y --no-install-recommends jq libgomp1 \
     && rm -rf /var/lib/apt/lists/*
    WORKDIR /app
    COPY requirements.txt .
    RUN pip install --no-cache-dir -r requirements.txt
    RUN useradd --create-home --uid 10001 scorer
    COPY scorer/ ./scorer/
    COPY --chown=scorer:scorer weights.json ./
    ENV WEIGHTS=/app/weights.json
    USER scorer
    EXPOSE ${PORT}
    HEALTHCHECK --interval=20s --timeout=3s --start-period=5s --retries=2 CMD ["python", "-m", "scorer", "health"]
    STOPSIGNAL SIGINT
    ENTRYPOINT ["python", "-m", "scorer"]
    CMD ["score", "1", "2"]
  requirements.txt: |
    flask==3.0.3
    joblib>=1.3,<1.5  # for the cache
  weights.json: |
    {"weights": [0.5, 2], "bias": 1}
  scorer/__init__.py: ""
  scorer/__main__.py: |
    import ctypes, getpass, os, subprocess, sys
    import flask, joblib

    app = flask.Flask("scorer")
    ctypes.CDLL("libgomp.so.1")

    @app.get("/health")
    def health():
        return "well"

    @app.get("/score")
    def score():
        terms = " + ".join(f".weights[{at}] * {x}" for at, x in enumerate(sys.argv[2:]))
        return subprocess.check_output(["jq", f"{terms} + .bias", os.environ["WEIGHTS"]], text=True).strip()

    print(os.environ["GREETING"], getpass.getuser(), app.test_client().get(sys.argv[1]).text)
apt: [jq, libgomp1]
pip: [flask, joblib]
variables: [PYTHONUNBUFFERED, PYTHONDONTWRITEBYTECODE, GREETING, PORT, WEIGHTS]
labels: [org.opencontainers.image.title]
paths: [/app, /home/scorer]
output: good day scorer 5.5
