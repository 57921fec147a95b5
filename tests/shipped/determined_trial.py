"""A PyTorchTrial that runs inside an image, with no master: determined_trial.py BATCHES [CHECKPOINT]."""

import json
import sys

import numpy
import torch
from determined import pytorch


class NoisyLine(pytorch.PyTorchTrial):
    """Its weights depend on the optimizer's state and on NumPy's random state, so both must be restored."""

    def __init__(self, context):
        self.context, self.batches, self.checkpoint = context, 0, Checkpoint()
        self.model = context.wrap_model(torch.nn.Linear(1, 1))
        self.optimizer = context.wrap_optimizer(torch.optim.SGD(self.model.parameters(), lr=0.05, momentum=0.9))

    def train_batch(self, batch, epoch_idx, batch_idx):
        self.batches += 1
        loss = ((self.model(batch) - 3 * batch - numpy.random.rand()) ** 2).mean()
        self.context.backward(loss)
        self.context.step_optimizer(self.optimizer)
        return {"loss": loss}

    def evaluate_batch(self, batch, batch_idx):
        return {"error": (self.model(batch) - 3 * batch).abs().mean()}

    def build_training_data_loader(self):
        # Every batch is the same, since only a master can say where in the data to go on.
        return pytorch.DataLoader(torch.tensor([[-1.0], [0.5]] * 32), batch_size=2)

    build_validation_data_loader = build_training_data_loader

    def build_callbacks(self):
        return {"checkpoint": self.checkpoint}


class Checkpoint(pytorch.PyTorchCallback):
    uuid = None

    def on_checkpoint_upload_end(self, uuid):
        self.uuid = uuid


batches, checkpoint = int(sys.argv[1]), next(iter(sys.argv[2:]), None)
# A resumed run starts from other weights and random numbers, which the checkpoint has to replace.
for seed in (numpy.random.seed, torch.manual_seed):
    seed(2 if checkpoint else 1)
with pytorch.init() as context:
    trial = NoisyLine(context)
    pytorch.Trainer(trial, context).fit(max_length=pytorch.Batch(batches), latest_checkpoint=checkpoint)
weights = [parameter.item() for parameter in trial.model.parameters()]
print(json.dumps({"batches": trial.batches, "weights": weights, "checkpoint": trial.checkpoint.uuid}))
