"""Which files of a repository are taken. In each layout, those that must be taken start with a plus."""

import pytest

from envkiln.lock.downloads.weights import by_default, loadable_formats, matching, with_settings

LAYOUTS = {
    "one model in every format": """
        +config.json +vocab.txt +README.md +model.safetensors pytorch_model.bin tf_model.h5 flax_model.msgpack
        rust_model.ot model.onnx 64.tflite onnx/config.json onnx/model.onnx .gitattributes
        coreml/fill-mask/float32_model.mlpackage/Data/weights/weight.bin""",
    "shards, with their index": """
        +config.json +model-00001-of-00002.safetensors +model-00002-of-00002.safetensors +model.safetensors.index.json
        pytorch_model-00001-of-00002.bin pytorch_model-00002-of-00002.bin pytorch_model.bin.index.json
        consolidated.safetensors original/consolidated.00.pth original/params.json""",
    "only the publisher's own copy": "+params.json +consolidated.safetensors",
    "only pickles, with extra heads": "+pytorch_model.bin +sparse_linear.pt onnx/model.onnx onnx/model.onnx_data",
    "pickles, beside a head that is none": "+pytorch_model.bin +projection.safetensors projection.pt tf_model.h5",
    "two precisions": """
        +model.safetensors model.fp32-00001-of-00002.safetensors model.fp32-00002-of-00002.safetensors
        model.safetensors.index.fp32.json""",
    "sentence-transformers": """
        +modules.json +1_Pooling/config.json +model.safetensors pytorch_model.bin +2_Dense/pytorch_model.bin
        +2_Dense/config.json onnx/model_O2.onnx openvino/openvino_model.bin openvino/openvino_model.xml""",
    "diffusers": """
        +model_index.json whole_1.0.safetensors whole_1.0.ckpt sample.png +scheduler/scheduler_config.json
        +unet/config.json +unet/diffusion_pytorch_model.safetensors unet/diffusion_pytorch_model.fp16.safetensors
        unet/diffusion_pytorch_model.non_ema.safetensors unet/diffusion_pytorch_model.bin unet/model.onnx
        unet/model.onnx_data +vae/diffusion_pytorch_model.fp16.safetensors vae_decoder/model.onnx""",
    "ONNX in many quantisations": """
        +config.json +onnx/encoder_model.onnx +onnx/encoder_model.onnx_data onnx/encoder_model_q4f16.onnx
        onnx/encoder_model_fp16.onnx onnx/encoder_model_fp16.onnx_data onnx/encoder_model_qint8_avx512_vnni.onnx
        +onnx/decoder_model.onnx onnx/decoder_model_bnb4.onnx onnx/decoder_model_quantized.onnx +voices/af.bin""",
    "GGUF in many quantisations": """
        Chat-8B-Q2_K.gguf +Chat-8B-Q4_K_M.gguf Chat-8B-IQ4_XS.gguf Chat-8B-UD-Q4_K_XL.gguf Chat-8B-Q4_0_4_8.gguf
        Chat-8B.f16.gguf Q8_0/Chat-8B-Q8_0-00001-of-00002.gguf Q8_0/Chat-8B-Q8_0-00002-of-00002.gguf
        +mmproj-F32.gguf mmproj-F16.gguf""",
    "an adapter, as a trainer left it": """
        +adapter_config.json +adapter_model.safetensors training_args.bin optimizer.pt runs/events.0
        checkpoint-500/adapter_model.safetensors""",
    "several models side by side": "+small.pt small.onnx +large.pt +labels.txt",
    "models in different formats": "+detector.onnx +recogniser.safetensors",
    "CTranslate2": "+model.bin +vocabulary.txt",
}


def sizes_of(layout):
    return {path.lstrip("+"): 1 for path in layout.split()}


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_one_format_and_precision_of_each_model_is_taken(layout):
    assert by_default(sizes_of(layout), ()) == {path[1:] for path in layout.split() if path.startswith("+")}


@pytest.mark.parametrize(
    ("packages", "weights"),
    [
        (["onnxruntime-gpu"], "model.onnx"),
        (["onnxruntime", "pytorch"], "model.safetensors"),
        (["tensorflow"], "tf_model.h5"),
        (["llama-cpp-python"], "model.safetensors"),
    ],
)
def test_the_format_is_one_that_the_cell_can_load(packages, weights):
    taken = by_default(sizes_of(LAYOUTS["one model in every format"]), loadable_formats(packages))
    assert taken == {"config.json", "vocab.txt", "README.md", weights}


@pytest.mark.parametrize(
    ("layout", "glob", "others"),
    [
        ("shards, with their index", "pytorch_model-*", "config.json pytorch_model.bin.index.json"),
        ("ONNX in many quantisations", "*_fp16.onnx", "config.json onnx/encoder_model_fp16.onnx_data"),
        ("sentence-transformers", "./openvino/", "modules.json 1_Pooling/config.json"),
        ("diffusers", "vae", "model_index.json scheduler/scheduler_config.json"),
    ],
)
def test_named_weights_come_with_what_it_takes_to_load_them(layout, glob, others):
    files = sizes_of(LAYOUTS[layout])
    assert (named := matching(files, glob))
    assert with_settings(named, files) - named == set(others.split())
