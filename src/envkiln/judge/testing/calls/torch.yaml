# PyTorch, and what is built on it. Calls that would pick a GPU by themselves are kept on the CPU.
torch:
  does: trains, saves and loads a small network
  script: |
    import torch
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Conv1d(1, 2, 2), torch.nn.Flatten(), torch.nn.Linear(6, 1))
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    losses = []
    for x in torch.utils.data.DataLoader(torch.ones(20, 1, 4), batch_size=2):
        optimizer.zero_grad()
        loss = (model(x) - 5).pow(2).mean()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    assert losses[-1] < losses[0]
    torch.save(model.state_dict(), "m.pt")
    model.load_state_dict(torch.load("m.pt"))
torch-numpy:
  when: torch
  with: numpy
  does: exchanges arrays with NumPy
  script: |
    import numpy as np
    import torch
    assert (2 * torch.from_numpy(np.arange(3.0))).numpy().tolist() == [0, 2, 4]
torchvision:
  does: transforms an image, runs a network and calls a compiled operator
  script: |
    import torch
    import torchvision
    from PIL import Image
    from torchvision import transforms
    image = transforms.Compose([transforms.Resize(32), transforms.ToTensor()])(Image.new("RGB", (8, 8)))
    assert torchvision.models.resnet18().eval()(image[None]).shape == (1, 1000)
    boxes = torch.tensor([[0.0, 0, 2, 2], [0.0, 0, 2, 2]])
    assert torchvision.ops.nms(boxes, torch.tensor([0.1, 0.9]), 0.5).tolist() == [1]
torchaudio:
  does: resamples and filters a sound, and takes its spectrogram
  script: |
    import torch
    import torchaudio
    sound = torchaudio.transforms.Resample(16000, 8000)(torch.sin(torch.arange(4000.0))[None])
    sound = torchaudio.functional.lowpass_biquad(sound, 8000, 2000)
    assert torchaudio.transforms.MelSpectrogram(8000, n_mels=8)(sound).shape == (1, 8, 11)
lightning:
  when: lightning>=2
  does: trains a step and writes a checkpoint
  script: |
    import lightning
    import torch
    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(2, 1)
        def training_step(self, batch, index):
            return self.layer(batch).sum()
        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1)
    trainer = lightning.Trainer(max_steps=1, accelerator="cpu", logger=False)
    trainer.fit(Model(), torch.utils.data.DataLoader(torch.ones(2, 2)))
    assert trainer.global_step == 1
    Model.load_from_checkpoint(trainer.checkpoint_callback.best_model_path)
pytorch-lightning:
  when: pytorch-lightning>=1.5
  does: trains a step and writes a checkpoint
  script: |
    import pytorch_lightning as lightning
    import torch
    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(2, 1)
        def training_step(self, batch, index):
            return self.layer(batch).sum()
        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1)
    trainer = lightning.Trainer(max_steps=1, accelerator="cpu", logger=False)
    trainer.fit(Model(), torch.utils.data.DataLoader(torch.ones(2, 2)))
    assert trainer.global_step == 1
    trainer.save_checkpoint("m.ckpt")
    Model.load_from_checkpoint("m.ckpt")
pytorch-ignite:
  does: trains an epoch
  script: |
    import torch
    from ignite.engine import create_supervised_trainer
    model = torch.nn.Linear(2, 1)
    trainer = create_supervised_trainer(model, torch.optim.SGD(model.parameters(), 0.1), torch.nn.MSELoss())
    assert trainer.run([(torch.ones(1, 2), torch.ones(1, 1))] * 2).iteration == 2
torchmetrics:
  does: accumulates a metric
  script: |
    import torch
    import torchmetrics
    metric = torchmetrics.MeanSquaredError()
    for value in (1.0, 3.0):
        metric.update(torch.tensor([value]), torch.zeros(1))
    assert metric.compute() == 5
accelerate:
  does: prepares a model and trains a step
  env: {CUDA_VISIBLE_DEVICES: ""}
  script: |
    import accelerate
    import torch
    accelerator = accelerate.Accelerator(cpu=True)
    model = torch.nn.Linear(2, 1)
    before = model.bias.item()
    model, optimizer, loader = accelerator.prepare(
        model, torch.optim.SGD(model.parameters(), 1), torch.utils.data.DataLoader(torch.ones(1, 2))
    )
    for batch in loader:
        accelerator.backward(model(batch).sum())
        optimizer.step()
    assert abs(before - model.bias.item() - 1) < 1e-5
safetensors:
  with: numpy
  does: saves an array and loads it
  script: |
    import numpy as np
    from safetensors.numpy import load_file, save_file
    save_file({"a": np.arange(3.0)}, "a.safetensors")
    assert load_file("a.safetensors")["a"].tolist() == [0, 1, 2]
safetensors-torch:
  when: safetensors
  with: [torch, numpy, packaging]
  does: saves a tensor and loads it
  script: |
    import torch
    from safetensors.torch import load_file, save_file
    save_file({"a": torch.arange(3.0)}, "a.safetensors")
    assert load_file("a.safetensors")["a"].tolist() == [0, 1, 2]
timm:
  does: runs a ResNet
  env: {HF_HUB_OFFLINE: "1"}
  script: |
    import timm
    import torch
    assert timm.create_model("resnet18", num_classes=3).eval()(torch.ones(1, 3, 32, 32)).shape == (1, 3)
kornia:
  does: blurs and rotates an image
  script: |
    import kornia
    import torch
    image = kornia.filters.gaussian_blur2d(torch.ones(1, 3, 8, 8), (3, 3), (1.0, 1.0))
    assert abs(kornia.geometry.rotate(image, torch.tensor([90.0])).mean() - 1) < 1e-3
torch-geometric:
  when: torch-geometric>=2.3
  with: torch
  does: runs a graph convolution over a batch
  script: |
    import torch
    from torch_geometric.data import Batch, Data
    from torch_geometric.nn import GCNConv
    batch = Batch.from_data_list([Data(x=torch.ones(2, 3), edge_index=torch.tensor([[0, 1], [1, 0]]))] * 2)
    assert GCNConv(3, 5)(batch.x, batch.edge_index).shape == (4, 5)
bitsandbytes:
  when: bitsandbytes>=0.46
  does: quantises a tensor and restores it
  script: |
    import torch
    from bitsandbytes import functional
    x = torch.linspace(-1, 1, 4096)
    assert (functional.dequantize_blockwise(*functional.quantize_blockwise(x)) - x).abs().max() < 0.05
diffusers:
  when: diffusers>=0.4
  with: torch
  does: generates a tiny image with a pipeline that it saved and loaded
  env: {HF_HUB_OFFLINE: "1"}
  script: |
    from diffusers import DDIMPipeline, DDIMScheduler, UNet2DModel
    unet = UNet2DModel(
        sample_size=8, block_out_channels=(32,), layers_per_block=1,
        down_block_types=("DownBlock2D",), up_block_types=("UpBlock2D",),
    )
    DDIMPipeline(unet, DDIMScheduler()).save_pretrained("model")
    assert DDIMPipeline.from_pretrained("model")(num_inference_steps=2).images[0].size == (8, 8)
ultralytics:
  does: looks for objects with an untrained YOLO
  env: {YOLO_OFFLINE: "true", YOLO_AUTOINSTALL: "false", YOLO_CONFIG_DIR: .}
  script: |
    import numpy as np
    from ultralytics import YOLO
    [result] = YOLO("yolov8n.yaml").predict(np.zeros((64, 64, 3), "uint8"), imgsz=64, device="cpu")
    assert result.boxes.xyxy.shape[1] == 4
segmentation-models-pytorch:
  does: runs a U-Net
  env: {HF_HUB_OFFLINE: "1"}
  script: |
    import segmentation_models_pytorch as smp
    import torch
    assert smp.Unet("resnet18", encoder_weights=None).eval()(torch.ones(1, 3, 32, 32)).shape == (1, 1, 32, 32)
open-clip-torch:
  when: open-clip-torch>=2
  does: encodes a text with a tiny CLIP
  env: {HF_HUB_OFFLINE: "1"}
  script: |
    import open_clip
    model = open_clip.CLIP(
        8, {"layers": 1, "width": 64, "patch_size": 8, "image_size": 16}, {"layers": 1, "width": 8, "heads": 1}
    )
    assert model.encode_text(open_clip.tokenize(["a cat"])).shape == (1, 8)
monai:
  does: transforms a volume and runs a U-Net
  script: |
    import numpy as np
    from monai.networks.nets import UNet
    from monai.transforms import Compose, ScaleIntensity, ToTensor
    volume = Compose([ScaleIntensity(), ToTensor()])(np.random.rand(1, 8, 8, 8).astype("float32"))
    assert UNet(3, 1, 2, channels=(2, 4), strides=(2,))(volume[None]).shape == (1, 2, 8, 8, 8)
pytorch-metric-learning:
  does: computes a triplet loss
  script: |
    import torch
    from pytorch_metric_learning.losses import TripletMarginLoss
    assert abs(TripletMarginLoss(margin=0.5)(torch.eye(4), torch.tensor([0, 0, 1, 1])) - 0.5) < 1e-4
gpytorch:
  does: solves with a kernel matrix
  script: |
    import gpytorch
    import torch
    x = torch.arange(4.0)
    normal = gpytorch.distributions.MultivariateNormal(torch.zeros(4), gpytorch.kernels.RBFKernel()(x))
    assert -9 < normal.log_prob(torch.zeros(4)) < 0
pyro-ppl:
  does: takes a step of variational inference
  script: |
    import pyro
    import torch
    from pyro.infer import SVI, Trace_ELBO, autoguide
    def model():
        mean = pyro.sample("mean", pyro.distributions.Normal(0.0, 1.0))
        pyro.sample("y", pyro.distributions.Normal(mean, 1.0), obs=torch.tensor(1.0))
    assert SVI(model, autoguide.AutoDelta(model), pyro.optim.Adam({"lr": 0.1}), Trace_ELBO()).step() > 0
captum:
  does: attributes an output to its inputs
  script: |
    import torch
    from captum.attr import IntegratedGradients
    shares = IntegratedGradients(lambda x: (2 * x).sum(1)).attribute(torch.ones(1, 2))
    assert (shares - 2).abs().max() < 1e-3
stable-baselines3:
  does: trains PPO for a few steps
  script: |
    from stable_baselines3 import PPO
    model = PPO("MlpPolicy", "CartPole-v1", n_steps=8, batch_size=8, n_epochs=1, device="cpu").learn(8)
    assert model.predict(model.get_env().reset())[0][0] in (0, 1)
