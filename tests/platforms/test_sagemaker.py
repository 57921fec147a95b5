"""The real sagemaker-training, started as SageMaker starts an image. The container has no network."""

import json
import tarfile

import pytest

pytestmark = [pytest.mark.slow, pytest.mark.mirrors]

NO_ACCOUNT = ["AWS_ACCESS_KEY_ID=testing", "AWS_SECRET_ACCESS_KEY=testing", "AWS_EC2_METADATA_DISABLED=true"]
FIT = """
import argparse, os, numpy

parser = argparse.ArgumentParser()
parser.add_argument("--degree", type=int)
x, y = numpy.loadtxt(os.environ["SM_CHANNEL_POINTS"] + "/points", unpack=True)
numpy.savetxt(os.environ["SM_MODEL_DIR"] + "/line", numpy.polyfit(x, y, parser.parse_args().degree))
"""


@pytest.fixture(scope="module")
def image(image_with):
    return image_with("sagemaker")


def train(image, job, script, status):
    settings = {"sagemaker_program": "fit.py", "sagemaker_submit_directory": "/opt/ml/source.tar.gz", "degree": 1}
    files = {
        "fit.py": script,
        "input/data/points/points": "0 1\n1 4\n2 7\n",
        "input/config/hyperparameters.json": json.dumps({name: json.dumps(value) for name, value in settings.items()}),
        "input/config/inputdataconfig.json": json.dumps({"points": {"TrainingInputMode": "File"}}),
        "input/config/resourceconfig.json": json.dumps({"current_host": "localhost", "hosts": ["localhost"]}),
    }
    for folder in ("input/data/points", "input/config", "model", "output/data"):
        (job / folder).mkdir(parents=True)
    for name, text in files.items():
        (job / name).write_text(text)
    with tarfile.open(job / "source.tar.gz", "w:gz") as archive:
        archive.add(job / "fit.py", "fit.py")
    flags = [f"--mount={job}:/opt/ml", *(f"--env={setting}" for setting in NO_ACCOUNT)]
    image.envkiln("run", "image", *flags, "--", *image.entrypoint, "train", status=status)


def test_train_runs_a_script_and_leaves_a_model(image, tmp_path):
    train(image, tmp_path, FIT, status=0)
    assert list(map(float, (tmp_path / "model/line").read_text().split())) == pytest.approx([3, 1])


def test_a_script_that_fails_fails_the_job(image, tmp_path):
    train(image, tmp_path, "raise SystemExit(3)", status=1)
    assert "fit.py" in (tmp_path / "output/failure").read_text()


def test_the_profile_passes(image):
    assert image.failures("sagemaker", status=0) == ""


def test_the_profile_names_what_is_broken(image, tmp_path):
    keys = """
        prepend: {PATH: [/opt/tools]}
        files: {/opt/tools/train: {text: '#!/bin/sh', mode: 755}, /opt/ml/model/weights: {text: x}}
    """
    messages = image.changed(tmp_path, keys).failures("sagemaker", status=1)
    causes = ["/opt/tools/train did not run the job's script", "may hide: /opt/ml/model/weights"]
    assert [cause for cause in causes if cause not in messages] == [], messages
