# How to recognise copies of the same weights in a model's repository. Patterns are case-insensitive regular expressions.

# envkiln chooses the first format that the cell has a loader for, or else the first that the repository has.
formats:
  safetensors: {files: '\.safetensors$', loaders: [torch, pytorch, mlx]}
  pytorch: {files: '\.(bin|pt|pth|ckpt)$', loaders: [torch, pytorch]}
  onnx: {files: '\.(onnx|ort)$', loaders: [onnxruntime*]}
  gguf: {files: '\.(gguf|ggml)$', loaders: [llama-cpp-python, llama.cpp]}
  openvino: {files: 'openvino[^/]*\.(bin|xml)$', loaders: [openvino]}
  tensorflow: {files: '\.(h5|keras)$', loaders: [tensorflow, tensorflow-*, tf-keras]}
  flax: {files: '\.msgpack$', loaders: [flax]}
  tflite: {files: '\.tflite$', loaders: [tflite-runtime, ai-edge-litert]}
  coreml: {files: '\.(mlmodel$|mlpackage/|mlmodelc/)', loaders: []}
  rust: {files: '\.ot$', loaders: []}

# PyTorch's extensions are also used for voices, extra heads and the like. Such a file counts as weights only if it has
# one of these names, or the name of a file in another format.
usual_names: '(diffusion_|open_clip_)?pytorch_model|(adapter_|open_clip_)?model|consolidated|ggml-model'
# The suffixes of files that belong to a weights file: the shard index, or ONNX's external data.
attachments: '\.index(\.\w+)?\.json$|(?<=\.onnx)[._]data(_\d+)?$'
shards: '-\d{5}-of-\d{5}|(?<=consolidated)\.\d\d'
# Folders that contain other formats of their parent folder's weights.
export_folders: 'onnx|openvino|coreml|tflite|gguf|metal|original'
# The name of a second copy of the weights, for the publisher's own library.
second_copies: consolidated

# The words for a precision or a quantisation.
variants: >-
  b?fp?(8|16|32)|float(16|32)|u?int[48]|qu?int8(_(arm64|avx2|avx512(_vnni)?))?|bnb4|O[1-4]|quantized|(non_)?ema|(UD-)?[it]?q\d(f16)?(_[01kmslx]+|_nl|_\d)*
# A file with no variant is preferred, then these variants in order, and then the smallest of any others.
preferred_variants: [fp32, f32, float32, bf16, fp16, f16, float16]
# GGUF is published to be run quantised, and llama.cpp takes Q4_K_M by default.
preferred_gguf_variants: [q4_k_m, q4_k_s, q4_0, q5_k_m, q8_0]

# No library reads these to load a model.
not_for_loading: >-
  (^|/)(\.gitattributes|training_args\.bin|(optimizer|scheduler|scaler)\.(pt|bin)|rng_state[^/]*\.pth)$|^(runs|checkpoint-\d+)/|\.(png|jpe?g|gif|webp|mp4|pdf)$
# The settings, tokenizers, code and licences, which are always added to the files that `only` names.
settings: '\.(json|txt|model|tiktoken|jinja|py|ya?ml|spm|codes)$|(^|/)(licen[cs]e|notice)[^/]*$'
largest_settings: 50000000
