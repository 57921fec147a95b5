description: A SageMaker training job, which runs `train` with its script, data and settings in /opt/ml
env:
  # Nothing may look for real credentials.
  AWS_ACCESS_KEY_ID: testing
  AWS_SECRET_ACCESS_KEY: testing
  AWS_EC2_METADATA_DISABLED: true
  AWS_REGION: us-east-1
files:
  /opt/ml: {}
  /opt/ml/model: {}
  /opt/ml/output/data: {}
  /opt/ml/input/data/training/numbers: {text: "1 2 4\n"}
  /opt/ml/input/config/inputdataconfig.json: {text: '{"training": {"TrainingInputMode": "File"}}'}
  /opt/ml/input/config/resourceconfig.json: {text: '{"current_host": "localhost", "hosts": ["localhost"]}'}
  /opt/ml/input/config/hyperparameters.json:
    text: '{"sagemaker_program": "\"probe.py\"", "sagemaker_submit_directory": "\"/opt/ml/code\"", "scale": "6"}'
  /opt/ml/code/probe.py:
    text: |
      import os, pathlib
      numbers = pathlib.Path(os.environ["SM_CHANNEL_TRAINING"], "numbers").read_text().split()
      result = int(os.environ["SM_HP_SCALE"]) * sum(map(int, numbers))
      pathlib.Path(os.environ["SM_MODEL_DIR"], "model").write_text(str(result))

checks:
  train runs a script, which leaves a model: |
    command -v train >/dev/null || { echo "train is not on PATH; the sagemaker feature brings it"; exit 1; }
    timeout 300 train >log 2>&1 || { tail -10 log; echo "train failed"; exit 1; }
    [ "$(cat /opt/ml/model/model 2>/dev/null)" = 42 ] ||
      { tail -5 log; echo "$(command -v train) did not run the job's script, so /opt/ml/model has no model"; exit 1; }
  nothing lies where the job's folders are mounted:
    user: root
    script: |
      hidden=$(find /opt/ml -path /opt/ml/code -prune -o ! -type d -print 2>/dev/null | head -5)
      [ -z "$hidden" ] || { echo "SageMaker keeps /opt/ml for the job, and may hide:" $hidden; exit 1; }
