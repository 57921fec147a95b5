# TensorFlow, Keras and JAX, all on the CPU.
tensorflow:
  when: [tensorflow>=2, tensorflow-cpu>=2]
  does: differentiates a traced function, and trains a Keras model on a data set
  env: {CUDA_VISIBLE_DEVICES: "-1", KERAS_BACKEND: tensorflow}
  script: |
    import numpy as np
    import tensorflow as tf
    x = tf.Variable(3.0)
    with tf.GradientTape() as tape:
        y = tf.function(tf.square)(x)
    assert tape.gradient(y, x).numpy() == 6
    model = tf.keras.Sequential([tf.keras.layers.Dense(1)])
    model.compile(optimizer="sgd", loss="mse")
    data = tf.data.Dataset.from_tensor_slices((np.ones((4, 2), "float32"), np.full((4, 1), 9, "float32"))).batch(2)
    first, last = model.fit(data, epochs=2, verbose=0).history["loss"]
    assert last < first
keras:
  when: keras>=3
  does: trains, saves and loads a model, on a back end that is installed
  env: {CUDA_VISIBLE_DEVICES: "-1", JAX_PLATFORMS: cpu}
  script: |
    import os
    import sys
    from importlib.util import find_spec
    backends = [name for name in ("tensorflow", "jax", "torch") if find_spec(name)]
    if not backends:
        print("Keras has no back end here: add tensorflow, jax or torch")
        sys.exit(77)
    os.environ.setdefault("KERAS_BACKEND", backends[0])
    import keras
    import numpy as np
    x = np.ones((4, 2), "float32")
    model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)])
    model.compile(optimizer="sgd", loss="mse")
    model.fit(x, x[:, :1], verbose=0)
    model.save("m.keras")
    assert np.allclose(keras.models.load_model("m.keras").predict(x, verbose=0), model.predict(x, verbose=0))
tf-keras:
  when: tf-keras>=2.15
  with: tensorflow
  does: trains a model
  env: {CUDA_VISIBLE_DEVICES: "-1"}
  script: |
    import numpy as np
    import tf_keras
    model = tf_keras.Sequential([tf_keras.layers.Dense(1)])
    model.compile(optimizer="sgd", loss="mse")
    first, last = model.fit(np.ones((4, 2)), np.full((4, 1), 9.0), epochs=2, verbose=0).history["loss"]
    assert last < first
jax:
  with: jaxlib
  does: compiles a gradient and solves a linear system
  env: {JAX_PLATFORMS: cpu}
  script: |
    import jax
    import jax.numpy as jnp
    assert jax.jit(jax.grad(lambda x: (x**2).sum()))(jnp.arange(3.0)).tolist() == [0, 2, 4]
    assert jnp.linalg.solve(2 * jnp.eye(2), jnp.ones(2)).tolist() == [0.5, 0.5]
flax:
  with: jaxlib
  does: initialises and differentiates a layer
  env: {JAX_PLATFORMS: cpu}
  script: |
    import flax.linen as nn
    import jax
    import jax.numpy as jnp
    layer, x = nn.Dense(1), jnp.ones((3, 2))
    gradient = jax.grad(lambda weights: layer.apply(weights, x).sum())(layer.init(jax.random.PRNGKey(0), x))
    assert gradient["params"]["bias"].tolist() == [3]
optax:
  does: takes a step of Adam
  env: {JAX_PLATFORMS: cpu}
  script: |
    import jax.numpy as jnp
    import optax
    optimizer, weights = optax.adam(0.5), jnp.ones(1)
    updates, _ = optimizer.update(jnp.ones(1), optimizer.init(weights))
    assert abs(optax.apply_updates(weights, updates)[0] - 0.5) < 1e-3
chex:
  does: passes a data class through a compiled function
  env: {JAX_PLATFORMS: cpu}
  script: |
    import chex
    import jax
    @chex.dataclass
    class State:
        x: chex.Array
    assert jax.jit(lambda state: state.x.sum())(State(x=jax.numpy.ones(2))) == 2
dm-haiku:
  with: [jax, jaxlib]
  does: initialises and applies a network
  env: {JAX_PLATFORMS: cpu}
  script: |
    import haiku as hk
    import jax
    network, x = hk.transform(lambda x: hk.nets.MLP([4, 1])(x)), jax.numpy.ones((3, 2))
    assert network.apply(network.init(jax.random.PRNGKey(0), x), None, x).shape == (3, 1)
equinox:
  with: jaxlib
  does: differentiates a layer
  env: {JAX_PLATFORMS: cpu}
  script: |
    import equinox as eqx
    import jax
    layer = eqx.nn.Linear(2, 1, key=jax.random.PRNGKey(0))
    assert eqx.filter_jit(eqx.filter_grad(lambda f: f(jax.numpy.ones(2)).sum()))(layer).bias.tolist() == [1]
orbax-checkpoint:
  with: jaxlib
  does: saves a checkpoint and restores it
  env: {JAX_PLATFORMS: cpu}
  script: |
    import os
    import numpy as np
    from orbax.checkpoint import PyTreeCheckpointer
    PyTreeCheckpointer().save(os.path.abspath("saved"), {"a": np.arange(3)})
    assert PyTreeCheckpointer().restore(os.path.abspath("saved"))["a"].tolist() == [0, 1, 2]
numpyro:
  does: samples a posterior
  env: {JAX_PLATFORMS: cpu}
  script: |
    import jax
    import numpyro
    from numpyro.infer import MCMC, NUTS
    def model():
        numpyro.sample("x", numpyro.distributions.Normal(5, 0.1))
    chain = MCMC(NUTS(model), num_warmup=50, num_samples=20, progress_bar=False)
    chain.run(jax.random.PRNGKey(0))
    assert abs(chain.get_samples()["x"].mean() - 5) < 1
dm-tree:
  does: maps a nested structure
  script: |
    import tree
    assert tree.map_structure(abs, {"a": [-1, (-2,)]}) == {"a": [1, (2,)]}
