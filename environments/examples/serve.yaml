# yaml-language-server: $schema=../matrix.schema.json
# A server for sentence embeddings, with its code and its model in a slim image. It needs no network and no root:
#
#   envkiln build -f environments/examples/serve.yaml
#   envkiln run   -f environments/examples/serve.yaml serve --network
#   curl localhost:8000/embed --json '{"texts": ["A fox jumps."]}'
environments:
  serve:
    python: 3.12
    slim: true
    pip: [fastapi, uvicorn, onnxruntime, tokenizers>=1, huggingface-hub, numpy]
    models:
      - {repo: Xenova/all-MiniLM-L6-v2, only: [onnx/model.onnx, tokenizer.json]}
    files: {/app: serve}
    accounts: {app: {uid: 10001, home: /home/app}}
    # Kubernetes can check `runAsNonRoot` only against a number.
    user: 10001
    workdir: /app
    ports: [8000]
    command: [uvicorn, "app:app", --host, 0.0.0.0, --port, 8000]
    healthcheck:
      command: [python, -c, "import urllib.request as r; r.build_opener(r.ProxyHandler({})).open('http://127.0.0.1:8000/health')"]
      interval: 10s
      start_period: 30s
    checks:
      like sentences lie closer than unlike ones: |
        cd /app && python - <<'END'
        from embedder import Embedder
        cat, kitten, tax = Embedder().embed(["A cat sleeps.", "A kitten takes a nap.", "Taxes are due in April."])
        assert cat @ kitten > cat @ tax + 0.3
        END
