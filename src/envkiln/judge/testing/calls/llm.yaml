# Language models and their clients. The models are tiny and untrained, and a client talks to a stub on loopback.
transformers:
  when: transformers>=4
  does: saves a tokeniser, loads it and encodes a text
  env: {HF_HUB_OFFLINE: "1", TRANSFORMERS_OFFLINE: "1"}
  script: |
    from pathlib import Path
    from transformers import AutoTokenizer, BertConfig
    BertConfig().save_pretrained("model")
    Path("model/vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\na\ncat\n")
    AutoTokenizer.from_pretrained("model").save_pretrained("model")
    assert AutoTokenizer.from_pretrained("model")("a cat")["input_ids"] == [2, 5, 6, 3]
transformers-torch:
  when: transformers>=4
  with: torch
  does: saves a tiny GPT-2, loads it and generates
  env: {HF_HUB_OFFLINE: "1", TRANSFORMERS_OFFLINE: "1"}
  script: |
    import torch
    from transformers import AutoModelForCausalLM, GPT2Config
    config = GPT2Config(vocab_size=9, n_embd=8, n_layer=1, n_head=1, bos_token_id=0, eos_token_id=0)
    AutoModelForCausalLM.from_config(config).save_pretrained("model")
    model = AutoModelForCausalLM.from_pretrained("model")
    assert model.generate(torch.tensor([[1, 2]]), min_length=5, max_length=5, pad_token_id=0).shape == (1, 5)
transformers-trainer:
  when: transformers>=4.4
  with: [torch, accelerate]
  does: trains a tiny BERT for a step with Trainer
  env: {HF_HUB_OFFLINE: "1", TRANSFORMERS_OFFLINE: "1", CUDA_VISIBLE_DEVICES: ""}
  script: |
    from transformers import BertConfig, BertForSequenceClassification, Trainer, TrainingArguments
    config = BertConfig(vocab_size=9, hidden_size=8, num_hidden_layers=1, num_attention_heads=1, intermediate_size=8)
    trainer = Trainer(
        model=BertForSequenceClassification(config),
        args=TrainingArguments("out", max_steps=1, report_to=[]),
        train_dataset=[{"input_ids": [1, 2], "labels": 1}] * 2,
    )
    result = trainer.train()
    assert result.global_step == 1 and result.training_loss > 0
peft:
  does: trains a LoRA adapter for a step, and saves and loads it
  env: {HF_HUB_OFFLINE: "1", TRANSFORMERS_OFFLINE: "1", CUDA_VISIBLE_DEVICES: ""}
  script: |
    import torch
    from peft import LoraConfig, PeftModel, get_peft_model
    from transformers import GPT2Config, GPT2LMHeadModel
    config = GPT2Config(vocab_size=9, n_embd=8, n_layer=1, n_head=1, bos_token_id=0, eos_token_id=0)
    model = get_peft_model(GPT2LMHeadModel(config), LoraConfig(task_type="CAUSAL_LM", r=2, lora_alpha=2, lora_dropout=0.0))
    tokens = torch.tensor([[1, 2, 3]])
    model(input_ids=tokens, labels=tokens).loss.backward()
    assert any(weight.grad is not None for name, weight in model.named_parameters() if "lora" in name)
    model.save_pretrained("adapter")
    assert PeftModel.from_pretrained(GPT2LMHeadModel(config), "adapter")(input_ids=tokens).logits.shape == (1, 3, 9)
trl:
  when: trl>=0.9
  with: torch
  does: fine-tunes a tiny GPT-2 for a step with SFTTrainer
  env: {HF_HUB_OFFLINE: "1", TRANSFORMERS_OFFLINE: "1", HF_HUB_DISABLE_TELEMETRY: "1", CUDA_VISIBLE_DEVICES: ""}
  script: |
    from datasets import Dataset
    from tokenizers import Tokenizer, models, pre_tokenizers
    from transformers import GPT2Config, GPT2LMHeadModel, PreTrainedTokenizerFast
    from trl import SFTConfig, SFTTrainer
    words = Tokenizer(models.WordLevel({"[END]": 0, "a": 1, "cat": 2}, unk_token="[END]"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    PreTrainedTokenizerFast(tokenizer_object=words, eos_token="[END]", pad_token="[END]").save_pretrained("model")
    config = GPT2Config(vocab_size=3, n_embd=8, n_layer=1, n_head=1, bos_token_id=0, eos_token_id=0)
    GPT2LMHeadModel(config).save_pretrained("model")
    args = SFTConfig("out", max_steps=1, report_to=[], use_cpu=True, bf16=False, dataset_text_field="text")
    trainer = SFTTrainer("model", args=args, train_dataset=Dataset.from_dict({"text": ["a cat a cat"] * 2}))
    assert trainer.train().global_step == 1
sentence-transformers:
  does: embeds sentences with a tiny BERT
  env: {HF_HUB_OFFLINE: "1", TRANSFORMERS_OFFLINE: "1"}
  script: |
    import os
    from pathlib import Path
    from sentence_transformers import SentenceTransformer
    from transformers import BertConfig, BertModel
    config = BertConfig(vocab_size=7, hidden_size=8, num_hidden_layers=1, num_attention_heads=1, intermediate_size=8)
    BertModel(config).save_pretrained("model")
    Path("model/vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\na\ncat\n")
    assert SentenceTransformer(os.path.abspath("model"), device="cpu").encode(["a cat", "cat"]).shape == (2, 8)
huggingface-hub:
  when: huggingface-hub>=0.12
  does: finds a model's file in its cache
  env: {HF_HUB_OFFLINE: "1", HF_HUB_DISABLE_TELEMETRY: "1"}
  script: |
    from pathlib import Path
    from huggingface_hub import hf_hub_download
    for name, text in {"refs/main": "a" * 40, "snapshots/" + "a" * 40 + "/config.json": "{}"}.items():
        path = Path("cache/models--a--b", name)
        path.parent.mkdir(parents=True)
        path.write_text(text)
    assert Path(hf_hub_download("a/b", "config.json", cache_dir="cache", local_files_only=True)).read_text() == "{}"
evaluate:
  does: computes a metric of its own
  env: {HF_HUB_OFFLINE: "1", HF_EVALUATE_OFFLINE: "1", HF_HOME: hf}
  script: |
    import datasets
    import evaluate
    class Matches(evaluate.Metric):
        def _info(self):
            features = datasets.Features({name: datasets.Value("int32") for name in ("predictions", "references")})
            return evaluate.MetricInfo(description="", citation="", features=features)
        def _compute(self, predictions, references):
            return {"n": sum(a == b for a, b in zip(predictions, references))}
    assert Matches().compute(predictions=[1, 2], references=[1, 3]) == {"n": 1}
gguf:
  when: gguf>=0.6
  does: writes a model's file and reads it back
  script: |
    import gguf
    import numpy as np
    writer = gguf.GGUFWriter("a.gguf", "llama")
    writer.add_tensor("w", np.ones(32, "float32"))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    assert gguf.GGUFReader("a.gguf").tensors[0].data.sum() == 32
vllm:
  does: loads its engine and checks sampling parameters
  env: {HF_HUB_OFFLINE: "1", VLLM_NO_USAGE_STATS: "1", DO_NOT_TRACK: "1"}
  script: |
    import sys
    import torch
    if not torch.cuda.is_available():
        print("vLLM needs a GPU")
        sys.exit(77)
    from vllm import LLM, SamplingParams
    assert callable(LLM.generate) and SamplingParams(max_tokens=3).max_tokens == 3
openai:
  when: openai>=0.27
  does: asks a stub for a chat completion
  script: |
    import http.server
    import json
    import threading
    import openai
    class Stub(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps({"choices": [{"message": asked["messages"][0]}]}).encode())
    server = http.server.HTTPServer(("127.0.0.1", 0), Stub)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    url = "http://127.0.0.1:%d" % server.server_port
    question = {"model": "m", "messages": [{"role": "user", "content": "cat"}]}
    if hasattr(openai, "OpenAI"):
        answer = openai.OpenAI(api_key="a", base_url=url).chat.completions.create(**question)
    else:
        answer = openai.ChatCompletion.create(api_key="a", api_base=url, **question)
    assert answer.choices[0].message.content == "cat"
anthropic:
  when: anthropic>=0.17
  does: asks a stub for a message
  script: |
    import http.server
    import json
    import threading
    import anthropic
    class Stub(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps({"content": [{"type": "text", "text": asked["messages"][0]["content"]}]}).encode())
    server = http.server.HTTPServer(("127.0.0.1", 0), Stub)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    client = anthropic.Anthropic(api_key="a", base_url="http://127.0.0.1:%d" % server.server_port)
    answer = client.messages.create(model="m", max_tokens=9, messages=[{"role": "user", "content": "cat"}])
    assert answer.content[0].text == "cat"
ollama:
  does: asks a stub for a chat message
  script: |
    import http.server
    import json
    import threading
    import ollama
    class Stub(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"message": asked["messages"][0]}).encode())
    server = http.server.HTTPServer(("127.0.0.1", 0), Stub)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    client = ollama.Client("http://127.0.0.1:%d" % server.server_port)
    assert client.chat("m", [{"role": "user", "content": "cat"}])["message"]["content"] == "cat"
langchain-core:
  when: langchain-core>=0.1
  does: runs a chain of a prompt, a function and a parser
  env: {LANGCHAIN_TRACING_V2: "false", LANGSMITH_TRACING: "false"}
  script: |
    from langchain_core.output_parsers import StrOutputParser
    from langchain_core.prompts import ChatPromptTemplate
    chain = ChatPromptTemplate.from_template("a {x}") | (lambda prompt: prompt.to_messages()[0]) | StrOutputParser()
    assert chain.invoke({"x": "cat"}) == "a cat"
langchain:
  when: langchain>=1
  does: runs an agent with a scripted model
  env: {LANGCHAIN_TRACING_V2: "false", LANGSMITH_TRACING: "false"}
  script: |
    from langchain.agents import create_agent
    from langchain_core.language_models import FakeListChatModel
    agent = create_agent(FakeListChatModel(responses=["cat"]), tools=[])
    assert agent.invoke({"messages": [{"role": "user", "content": "a"}]})["messages"][-1].content == "cat"
langchain-0:
  when: "langchain>=0.0.90,<1"
  does: runs a chain with a scripted model
  env: {LANGCHAIN_TRACING_V2: "false", LANGSMITH_TRACING: "false"}
  script: |
    from langchain.chains import LLMChain
    from langchain.llms.base import LLM
    from langchain.prompts import PromptTemplate
    class Echo(LLM):
        @property
        def _llm_type(self):
            return "echo"
        def _call(self, prompt, stop=None, **options):
            return prompt
    assert LLMChain(llm=Echo(), prompt=PromptTemplate(template="a {x}", input_variables=["x"])).predict(x="cat") == "a cat"
langchain-community:
  does: loads a document
  script: |
    from pathlib import Path
    from langchain_community.document_loaders import TextLoader
    Path("a.txt").write_text("cat")
    assert TextLoader("a.txt").load()[0].page_content == "cat"
langchain-text-splitters:
  does: splits a text
  script: |
    from langchain_text_splitters import RecursiveCharacterTextSplitter
    assert RecursiveCharacterTextSplitter(chunk_size=5, chunk_overlap=0).split_text("cat dog") == ["cat", "dog"]
langchain-openai:
  does: asks a stub for a chat completion
  env: {LANGCHAIN_TRACING_V2: "false", LANGSMITH_TRACING: "false"}
  script: |
    import http.server
    import json
    import threading
    from langchain_openai import ChatOpenAI
    class Stub(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
            choice = {"message": {"role": "assistant", "content": "cat"}}
            self.wfile.write(json.dumps({"choices": [choice], "usage": usage}).encode())
    server = http.server.HTTPServer(("127.0.0.1", 0), Stub)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    model = ChatOpenAI(model="m", api_key="a", base_url="http://127.0.0.1:%d" % server.server_port)
    assert model.invoke("a").content == "cat"
langgraph:
  when: langgraph>=0.1
  does: runs a graph
  env: {LANGCHAIN_TRACING_V2: "false", LANGSMITH_TRACING: "false"}
  script: |
    from langgraph.graph import END, START, StateGraph
    from typing_extensions import TypedDict
    graph = StateGraph(TypedDict("State", {"n": int}))
    graph.add_node("add", lambda state: {"n": state["n"] + 1})
    graph.add_edge(START, "add")
    graph.add_edge("add", END)
    assert graph.compile().invoke({"n": 1}) == {"n": 2}
llama-index-core:
  when: llama-index-core>=0.10.20
  does: indexes a text and retrieves it
  script: |
    from llama_index.core import MockEmbedding, Settings, VectorStoreIndex
    from llama_index.core.schema import TextNode
    Settings.embed_model = MockEmbedding(embed_dim=4)
    index = VectorStoreIndex([TextNode(text="a cat")], transformations=[Settings.embed_model])
    assert index.as_retriever().retrieve("cat")[0].node.text == "a cat"
