downloads:
  # It has the layout of huggingface_hub's cache. No system has a folder of this name, and it lies at the top, so a
  # layer of weights needs to know nothing of the layers below, and every cell shares it.
  models_folder: /hub-models
  # Python imports it as it starts. Its text is templates/hub_models.py.
  models_module: envkiln_models
  # A file of this size gets a layer of its own, while there are layers left.
  large_bytes: 16000000
  # One of them is for all the smaller files.
  most_layers: 8
