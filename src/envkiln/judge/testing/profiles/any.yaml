description: The checks for every image. With no other profile, they run as a uid that the image doesn't know.
user: 12345:12345

checks:
  Python runs: python3 -c 'import ctypes, sqlite3, ssl, zlib'

when:
  - unless: {pytorch: none}
    checks:
      PyTorch fits a line:
        env: {DEVICE: cpu}
        script: &pytorch |
          python3 - <<'END'
          import os, torch
          x = torch.linspace(-1, 1, 64, device=os.environ["DEVICE"])[:, None]
          model = torch.nn.Linear(1, 1).to(x.device)
          optimizer = torch.optim.SGD(model.parameters(), lr=0.3)
          for _ in range(200):
              optimizer.zero_grad()
              ((model(x) - (3 * x + 1)) ** 2).mean().backward()
              optimizer.step()
          assert abs(model.weight.item() - 3) < 0.01, "the fit is wrong: {}".format(model.weight.item())
          END
    when:
      - unless: {cuda: none}
        checks:
          PyTorch is a CUDA build: |
            python3 -c 'import torch; assert torch.version.cuda, "this PyTorch was built without CUDA"'
          PyTorch fits a line on the GPU: {script: *pytorch, env: {DEVICE: cuda}, gpu: true}

  - unless: {tensorflow: none}
    checks:
      TensorFlow fits a line:
        env: {DEVICE: CPU}
        script: &tensorflow |
          python3 - <<'END'
          import os, tensorflow as tf
          tf.config.set_soft_device_placement(False)
          with tf.device(os.environ["DEVICE"] + ":0"):
              x, slope = tf.linspace(-1.0, 1.0, 64)[:, None], tf.Variable([[0.0]])
              for _ in range(100):
                  with tf.GradientTape() as tape:
                      loss = tf.reduce_mean((x @ slope - 3 * x) ** 2)
                  slope.assign_sub(0.5 * tape.gradient(loss, slope))
          assert abs(slope.numpy().item() - 3) < 0.01, "the fit is wrong: {}".format(slope.numpy())
          END
    when:
      - unless: {cuda: none}
        checks:
          TensorFlow is a CUDA build: |
            python3 -c 'import tensorflow as tf; assert tf.test.is_built_with_cuda(), "it was built without CUDA"'
          TensorFlow fits a line on the GPU: {script: *tensorflow, env: {DEVICE: GPU}, gpu: true}

  - unless: {jax: none}
    checks:
      JAX fits a line:
        env: {JAX_PLATFORMS: cpu}
        script: &jax |
          python3 - <<'END'
          import jax, jax.numpy as jnp
          x, slope = jnp.linspace(-1, 1, 64), 0.0
          gradient = jax.jit(jax.grad(lambda slope: jnp.mean((slope * x - 3 * x) ** 2)))
          for _ in range(100):
              slope -= 0.5 * gradient(slope)
          assert abs(slope - 3) < 0.01, "the fit is wrong: {}".format(slope)
          END
    when:
      - unless: {cuda: none}
        checks:
          JAX fits a line on the GPU: {script: *jax, env: {JAX_PLATFORMS: cuda}, gpu: true}
