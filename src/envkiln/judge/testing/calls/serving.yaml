# Web servers, apps and HTTP clients, all on loopback.
requests:
  does: fetches a file from a server
  script: |
    import http.server
    import threading
    from pathlib import Path
    import requests
    Path("a.json").write_text("[7]")
    server = http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    assert requests.get("http://127.0.0.1:%d/a.json" % server.server_port).json() == [7]
httpx:
  does: fetches a file from a server
  script: |
    import http.server
    import threading
    from pathlib import Path
    import httpx
    Path("a.json").write_text("[7]")
    server = http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    assert httpx.get("http://127.0.0.1:%d/a.json" % server.server_port).json() == [7]
aiohttp:
  does: serves a request of its own client
  script: |
    import asyncio
    from aiohttp import test_utils, web
    async def answer(request):
        return web.json_response([7])
    async def main():
        app = web.Application()
        app.router.add_get("/", answer)
        async with test_utils.TestClient(test_utils.TestServer(app)) as client:
            assert await (await client.get("/")).json() == [7]
    asyncio.run(main())
flask:
  does: serves a request
  script: |
    import flask
    app = flask.Flask("app")
    app.add_url_rule("/<int:n>", "twice", lambda n: flask.jsonify(flask.render_template_string("{{ 2 * n }}", n=n)))
    assert app.test_client().get("/2").get_json() == "4"
fastapi:
  does: validates a request, answers it and describes its API
  script: |
    import asyncio
    import fastapi
    import pydantic
    class Item(pydantic.BaseModel):
        n: int
    app = fastapi.FastAPI()
    @app.post("/")
    def twice(item: Item):
        return 2 * item.n
    sent = []
    async def receive():
        return {"type": "http.request", "body": b'{"n": 2}'}
    async def send(message):
        sent.append(message)
    headers = [(b"content-type", b"application/json")]
    asyncio.run(app({"type": "http", "method": "POST", "path": "/", "query_string": b"", "headers": headers}, receive, send))
    assert sent[1]["body"] == b"4", sent
    assert "Item" in app.openapi()["components"]["schemas"]
starlette:
  does: routes a request and answers it
  script: |
    import asyncio
    from starlette.applications import Starlette
    from starlette.responses import JSONResponse
    from starlette.routing import Route
    app = Starlette(routes=[Route("/{n:int}", lambda request: JSONResponse(2 * request.path_params["n"]))])
    sent = []
    async def receive():
        return {"type": "http.request"}
    async def send(message):
        sent.append(message)
    asyncio.run(app({"type": "http", "method": "GET", "path": "/2", "query_string": b"", "headers": []}, receive, send))
    assert sent[1]["body"] == b"4", sent
uvicorn:
  does: serves a request
  script: |
    import socket
    import threading
    from urllib.request import urlopen
    import uvicorn
    async def app(scope, receive, send):
        await send({"type": "http.response.start", "status": 200, "headers": []})
        await send({"type": "http.response.body", "body": b"cat"})
    listener = socket.socket()
    listener.bind(("127.0.0.1", 0))
    listener.listen()
    server = uvicorn.Server(uvicorn.Config(app, lifespan="off"))
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    assert urlopen("http://127.0.0.1:%d" % listener.getsockname()[1], timeout=60).read() == b"cat"
    server.should_exit = True
    thread.join()
gunicorn:
  when: gunicorn>=20.1
  does: serves a request from a worker
  script: |
    import socket
    import subprocess
    import sys
    from urllib.request import urlopen
    listener = socket.socket()
    listener.bind(("127.0.0.1", 0))
    listener.listen()
    url, fd = "http://127.0.0.1:%d" % listener.getsockname()[1], listener.fileno()
    command = [sys.executable, "-m", "gunicorn", "--bind", "fd://%d" % fd, "wsgiref.simple_server:demo_app"]
    server = subprocess.Popen(command, pass_fds=[fd])
    listener.close()
    try:
        assert urlopen(url, timeout=60).read().startswith(b"Hello")
    finally:
        server.terminate()
        server.wait()
pydantic:
  does: validates a value and describes its schema
  script: |
    from typing import List
    import pydantic
    class Item(pydantic.BaseModel):
        sizes: List[int]
    assert Item(sizes=["1"]).sizes == [1]
    schema = Item.model_json_schema() if hasattr(Item, "model_json_schema") else Item.schema()
    assert schema["required"] == ["sizes"]
grpcio:
  does: serves a call of its own client
  script: |
    from concurrent.futures import ThreadPoolExecutor
    import grpc
    method = grpc.unary_unary_rpc_method_handler(lambda request, context: request.upper())
    server = grpc.server(ThreadPoolExecutor(1), [grpc.method_handlers_generic_handler("s", {"m": method})])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    with grpc.insecure_channel("127.0.0.1:%d" % port) as channel:
        assert channel.unary_unary("/s/m")(b"cat", timeout=60) == b"CAT"
    server.stop(0).wait()
pyzmq:
  does: sends a message between two sockets
  script: |
    import zmq
    context = zmq.Context()
    sender, receiver = context.socket(zmq.PUSH), context.socket(zmq.PULL)
    sender.connect("tcp://127.0.0.1:%d" % receiver.bind_to_random_port("tcp://127.0.0.1"))
    sender.send(b"cat")
    assert receiver.recv() == b"cat"
gradio:
  when: gradio>=3
  does: launches an app, and fetches its page, its API's description and a prediction
  env: {GRADIO_ANALYTICS_ENABLED: "False", GRADIO_SSR_MODE: "False", HF_HUB_OFFLINE: "1", HF_HUB_DISABLE_TELEMETRY: "1"}
  script: |
    import json
    from urllib.request import Request, urlopen
    import gradio as gr
    # The schema of a file is where newer releases of pydantic have broken the API's description.
    app = gr.Interface(lambda text, file: text.upper(), [gr.Textbox(), gr.File()], gr.Textbox(), analytics_enabled=False)
    _, url, _ = app.launch(server_name="127.0.0.1", prevent_thread_lock=True, share=False)
    assert b"gradio" in urlopen(url).read()
    if int(gr.__version__.split(".")[0]) >= 4:
        from gradio_client import Client
        [name] = [name for name in app.get_api_info()["named_endpoints"] if "lambda" in name or "predict" in name]
        assert Client(url).predict("cat", None, api_name=name) == "CAT"
    else:
        body = json.dumps({"data": ["cat", None], "fn_index": 0}).encode()
        assert json.load(urlopen(Request(url + "api/predict/", body, {"Content-Type": "application/json"})))["data"] == ["CAT"]
    app.close()
streamlit:
  does: runs an app with a table, and serves its page
  env: {STREAMLIT_BROWSER_GATHER_USAGE_STATS: "false", STREAMLIT_SERVER_HEADLESS: "true"}
  script: |
    import socket
    import subprocess
    import sys
    import time
    from pathlib import Path
    from urllib.request import urlopen
    import streamlit
    Path("app.py").write_text("import streamlit as st\nst.dataframe({'n': [1, 2]})\n")
    if tuple(map(int, streamlit.__version__.split(".")[:2])) >= (1, 28):
        from streamlit.testing.v1 import AppTest
        app = AppTest.from_file(str(Path("app.py").resolve()), default_timeout=60).run()
        assert not app.exception, app.exception
        assert app.dataframe[0].value["n"].tolist() == [1, 2]
    else:
        streamlit.dataframe({"n": [1, 2]})
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    # With an address of its own, it doesn't ask the internet for the host's.
    options = ["--server.address=127.0.0.1", "--browser.serverAddress=127.0.0.1", "--server.port=%d" % port]
    server = subprocess.Popen([sys.executable, "-m", "streamlit", "run", "app.py", *options])
    try:
        while True:
            assert server.poll() is None, "the server ended"
            with socket.socket() as probe:
                if not probe.connect_ex(("127.0.0.1", port)):
                    break
            time.sleep(0.1)
        assert b"streamlit" in urlopen("http://127.0.0.1:%d" % port).read().lower()
    finally:
        server.kill()
dash:
  when: dash>=2
  does: serves a page and its layout
  script: |
    import dash
    app = dash.Dash("app")
    app.layout = dash.html.Div("cat")
    client = app.server.test_client()
    assert client.get("/").status_code == 200
    assert client.get("/_dash-layout").get_json()["props"]["children"] == "cat"
panel:
  does: saves a page with a widget
  script: |
    from pathlib import Path
    import panel
    panel.Column("# cat", panel.widgets.IntSlider()).save("a.html")
    assert "Slider" in Path("a.html").read_text()
