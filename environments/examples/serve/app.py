"""The HTTP API. The model is loaded before the port opens, so a healthy server is also a ready one."""

from embedder import Embedder
from fastapi import FastAPI
from pydantic import BaseModel, Field

app = FastAPI(title="Sentence embeddings")
embedder = Embedder()


class EmbedRequest(BaseModel):
    texts: list[str] = Field(min_length=1, max_length=64)


class EmbedResponse(BaseModel):
    embeddings: list[list[float]]


@app.get("/health")
def health() -> dict[str, str]:
    return {"status": "ok"}


@app.post("/embed")
def embed(request: EmbedRequest) -> EmbedResponse:
    return EmbedResponse(embeddings=embedder.embed(request.texts).tolist())
