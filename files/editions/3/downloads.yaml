downloads:
  # The folder for models, with the layout of huggingface_hub's cache. It is at the top level, and no distribution has a
  # folder of this name. So a layer of weights doesn't depend on the layers below it, and all cells can share it.
  models_folder: /hub-models
  # The module that Python imports at start-up. Its source is templates/hub_models.py.
  models_module: envkiln_models
  # A file of at least this size gets its own layer, until `most_layers` is reached.
  large_bytes: 16000000
  # The count includes one layer that all the smaller files share.
  most_layers: 8
