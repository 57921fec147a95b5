# yaml-language-server: $schema=../matrix.schema.json
# Fine-tuning with LoRA and Hugging Face's libraries. The GPU cell gets the newest PyTorch for its CUDA:
#
#   envkiln build -f environments/examples/finetune.yaml --cpu
#   envkiln test  -f environments/examples/finetune.yaml --cpu
environments:
  finetune:
    python: 3.12
    cuda: [none, 13.0]
    conda_cli: false
    pip: [transformers, peft, trl, bitsandbytes]
    when:
      # PyPI's PyTorch would bring gigabytes of CUDA libraries.
      - {if: {cuda: none}, conda: [pytorch]}
    checks:
      a tiny model takes a LoRA step: |
        python - <<'END'
        import bitsandbytes, peft, torch, transformers
        from trl import SFTTrainer
        config = transformers.LlamaConfig(
            vocab_size=64, hidden_size=32, intermediate_size=64, num_hidden_layers=1, num_attention_heads=2
        )
        torch.manual_seed(0)
        model = peft.get_peft_model(transformers.LlamaForCausalLM(config), peft.LoraConfig(target_modules=["q_proj", "v_proj"]))
        optimizer = torch.optim.AdamW([weight for weight in model.parameters() if weight.requires_grad], lr=0.01)
        tokens = torch.randint(64, (2, 16))
        before = model(tokens, labels=tokens).loss
        before.backward()
        optimizer.step()
        assert model(tokens, labels=tokens).loss < before
        END
