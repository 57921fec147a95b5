# Classical machine learning, statistics, tuning and reinforcement learning.
scikit-learn:
  does: cross-validates a pipeline, and fits a forest and clusters
  script: |
    from sklearn.cluster import KMeans
    from sklearn.datasets import make_blobs
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.linear_model import LogisticRegression, Ridge
    from sklearn.model_selection import cross_val_score
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler
    x, y = make_blobs(60, centers=[[0, 0], [9, 9]], random_state=0)
    assert cross_val_score(make_pipeline(StandardScaler(), LogisticRegression()), x, y, error_score="raise").min() > 0.9
    assert RandomForestClassifier(3, random_state=0).fit(x, y).score(x, y) > 0.9
    assert Ridge().fit(x, y).score(x, y) > 0.8
    assert KMeans(2, n_init=1, random_state=0).fit_predict(x).sum() == 30
xgboost:
  when: [xgboost, xgboost-cpu]
  does: trains, saves and loads a model
  script: |
    import numpy as np
    import xgboost
    y = np.arange(40) % 2
    data = xgboost.DMatrix(y.reshape(-1, 1) * 1.0, y)
    xgboost.train({"objective": "binary:logistic", "nthread": 2}, data, 3).save_model("m.json")
    assert (xgboost.Booster(model_file="m.json").predict(data).round() == y).all()
xgboost-sklearn:
  when: [xgboost, xgboost-cpu]
  with: scikit-learn
  does: is tuned by scikit-learn
  script: |
    import numpy as np
    from sklearn.model_selection import GridSearchCV
    from xgboost import XGBClassifier
    y = np.arange(40) % 2
    search = GridSearchCV(XGBClassifier(n_estimators=3, n_jobs=2), {"max_depth": [2]}, cv=2, error_score="raise")
    assert search.fit(y.reshape(-1, 1) * 1.0, y).best_score_ == 1
lightgbm:
  does: trains, saves and loads a model
  script: |
    import lightgbm
    import numpy as np
    y = np.arange(100) % 2
    x = y.reshape(-1, 1) * 1.0
    lightgbm.train({"objective": "binary", "num_threads": 2}, lightgbm.Dataset(x, y), 3).save_model("m.txt")
    assert (lightgbm.Booster(model_file="m.txt").predict(x).round() == y).all()
lightgbm-sklearn:
  when: lightgbm
  with: scikit-learn
  does: is cross-validated by scikit-learn
  script: |
    import numpy as np
    from lightgbm import LGBMClassifier
    from sklearn.model_selection import cross_val_score
    y = np.arange(200) % 2
    model = LGBMClassifier(n_estimators=3, n_jobs=2)
    assert cross_val_score(model, y.reshape(-1, 1) * 1.0, y, cv=2, error_score="raise").min() == 1
catboost:
  does: fits a data frame with a category
  script: |
    import catboost
    import pandas as pd
    x, y = pd.DataFrame({"k": ["a", "b"] * 20, "v": [0.0, 1.0] * 20}), [0, 1] * 20
    model = catboost.CatBoostClassifier(iterations=5, thread_count=2, verbose=False).fit(x, y, cat_features=["k"])
    assert model.predict(x).ravel().tolist() == y
imbalanced-learn:
  does: oversamples the smaller class
  script: |
    import numpy as np
    from imblearn.over_sampling import SMOTE
    _, y = SMOTE().fit_resample(np.random.RandomState(0).rand(40, 2), np.array([0] * 30 + [1] * 10))
    assert y.sum() == 30
category-encoders:
  does: encodes a category by its target
  script: |
    import category_encoders
    import pandas as pd
    x, y = pd.DataFrame({"k": ["a", "b"] * 20}), pd.Series([0, 1] * 20)
    encoded = category_encoders.TargetEncoder(cols=["k"]).fit(x, y).transform(x)["k"]
    assert encoded[0] < encoded[1]
mlxtend:
  does: finds frequent item sets
  script: |
    import pandas as pd
    from mlxtend.frequent_patterns import apriori
    assert len(apriori(pd.DataFrame({"a": [True, True], "b": [True, False]}), min_support=0.9)) == 1
skops:
  when: skops>=0.3
  does: saves and loads a model
  script: |
    import skops.io
    from sklearn.linear_model import LinearRegression
    model = LinearRegression().fit([[0], [1]], [0, 2])
    assert abs(skops.io.loads(skops.io.dumps(model)).predict([[2]])[0] - 4) < 1e-6
shap:
  does: explains a forest
  script: |
    import numpy as np
    import shap
    from sklearn.ensemble import RandomForestRegressor
    x = np.random.RandomState(0).rand(30, 2)
    model = RandomForestRegressor(3, random_state=0).fit(x, x[:, 0])
    explainer = shap.TreeExplainer(model)
    assert np.allclose(explainer.shap_values(x).sum(1) + explainer.expected_value, model.predict(x), atol=1e-4)
lime:
  does: explains a prediction
  script: |
    import numpy as np
    from lime.lime_tabular import LimeTabularExplainer
    x = np.random.RandomState(0).rand(50, 2)
    explainer = LimeTabularExplainer(x, mode="regression", discretize_continuous=False, random_state=0)
    assert explainer.explain_instance(x[0], lambda rows: rows[:, 1], num_samples=100).as_list()[0][0] == "1"
umap-learn:
  does: embeds points in two dimensions
  # Compiling this package's loops takes most of a minute, and numba has its own call.
  env: {NUMBA_DISABLE_JIT: "1"}
  script: |
    import numpy as np
    import umap
    points = umap.UMAP(n_neighbors=4, n_epochs=11).fit_transform(np.random.RandomState(0).rand(20, 4))
    assert points.shape == (20, 2) and np.isfinite(points).all()
hdbscan:
  does: finds two clusters
  script: |
    import hdbscan
    import numpy as np
    x = np.random.RandomState(0).rand(20, 2)
    assert hdbscan.HDBSCAN(min_cluster_size=12).fit(np.vstack([x, x + 9])).labels_.max() == 1
statsmodels:
  does: fits a regression from a formula, and forecasts a series
  script: |
    import numpy as np
    import pandas as pd
    import statsmodels.api as sm
    import statsmodels.formula.api as smf
    frame = pd.DataFrame({"x": np.arange(30.0), "y": 2 * np.arange(30.0) + np.random.RandomState(0).rand(30)})
    fit = smf.ols("y ~ x", frame).fit()
    assert abs(fit.params["x"] - 2) < 0.1 and "R-squared" in str(fit.summary())
    assert np.isfinite(sm.tsa.SARIMAX(fit.resid.values, order=(1, 0, 0)).fit(disp=False).forecast(2)).all()
prophet:
  does: fits a series with Stan and forecasts it
  script: |
    import numpy as np
    import pandas as pd
    from prophet import Prophet
    y = np.arange(120.0) + np.random.RandomState(0).rand(120)
    model = Prophet(n_changepoints=1, uncertainty_samples=10)
    model.fit(pd.DataFrame({"ds": pd.date_range("2020-01-01", periods=120), "y": y}))
    assert abs(model.predict(model.make_future_dataframe(1))["yhat"].iloc[-1] - 120) < 5
pmdarima:
  does: fits a series and forecasts it
  script: |
    import numpy as np
    import pmdarima
    model = pmdarima.ARIMA(order=(1, 0, 0)).fit(5 + np.random.RandomState(0).rand(40))
    assert abs(model.predict(2)[0] - 5.5) < 1
sktime:
  does: forecasts a series
  script: |
    import pandas as pd
    from sktime.forecasting.trend import PolynomialTrendForecaster
    assert abs(PolynomialTrendForecaster().fit(pd.Series([0.0, 1, 2, 3])).predict([1]).iloc[0] - 4) < 1e-6
lifelines:
  does: estimates a survival curve
  script: |
    from lifelines import KaplanMeierFitter
    assert KaplanMeierFitter().fit([1, 2, 3, 4, 5]).median_survival_time_ == 3
pymc:
  does: finds the most probable value of a model
  # Without a C++ compiler it falls back to Python, which is also the quickest way here.
  env: {PYTENSOR_FLAGS: "cxx=,mode=FAST_COMPILE", AESARA_FLAGS: "cxx=,mode=FAST_COMPILE"}
  script: |
    import pymc as pm
    with pm.Model():
        pm.Normal("y", pm.Normal("mean", 0, 100), 1, observed=[1.0, 3.0])
        assert abs(pm.find_MAP(progressbar=False)["mean"] - 2) < 0.1
arviz:
  does: diagnoses chains of samples
  script: |
    import arviz
    import numpy as np
    assert abs(float(arviz.rhat(np.random.RandomState(0).randn(4, 200))) - 1) < 0.1
optuna:
  does: runs a study that is stored in SQLite
  script: |
    import optuna
    study = optuna.create_study(storage="sqlite:///a.db", sampler=optuna.samplers.TPESampler(n_startup_trials=3, seed=0))
    study.optimize(lambda trial: trial.suggest_float("x", -1, 1) ** 2, n_trials=8)
    assert study.best_value < 0.5
hyperopt:
  does: minimises a function
  script: |
    from hyperopt import fmin, hp, tpe
    assert abs(fmin(lambda x: x**2, hp.uniform("x", -1, 1), tpe.suggest, max_evals=30, verbose=False)["x"]) < 0.7
scikit-optimize:
  does: minimises a function with a Gaussian process
  script: |
    import skopt
    assert skopt.gp_minimize(lambda x: x[0] ** 2, [(-1.0, 1.0)], n_calls=11, random_state=0).fun < 0.5
faiss:
  when: [faiss-cpu, faiss-gpu, faiss]
  with: numpy
  does: trains an index and finds a neighbour
  script: |
    import faiss
    import numpy as np
    x = np.random.RandomState(0).rand(100, 4).astype("float32")
    index = faiss.index_factory(4, "IVF2,Flat")
    index.train(x)
    index.add(x)
    assert index.search(x[7:8], 1)[1][0, 0] == 7
hnswlib:
  when: [hnswlib, chroma-hnswlib]
  does: finds a neighbour
  script: |
    import hnswlib
    import numpy as np
    index = hnswlib.Index("l2", 4)
    index.init_index(4)
    index.add_items(np.eye(4))
    assert index.knn_query(np.eye(4)[2])[0][0, 0] == 2
onnx:
  does: builds, checks, saves and loads a model
  script: |
    import numpy as np
    import onnx
    from onnx import helper, numpy_helper
    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [2]) for name in "xy")
    weights = numpy_helper.from_array(np.ones(2, "float32"), "w")
    graph = helper.make_graph([helper.make_node("Add", ["x", "w"], ["y"])], "g", [x], [y], [weights])
    onnx.save(helper.make_model(graph), "m.onnx")
    onnx.checker.check_model("m.onnx")
    assert numpy_helper.to_array(onnx.load("m.onnx").graph.initializer[0]).tolist() == [1, 1]
onnxruntime:
  when: [onnxruntime, onnxruntime-gpu]
  does: runs a model on the CPU
  env: {ORT_DISABLE_TELEMETRY: "1"}
  script: |
    import numpy as np
    import onnxruntime
    # This is y = Relu(x) for two floats, so that the package onnx is not needed.
    model = bytes.fromhex(
        "08073a330a0c0a0178120179220452656c751201675a0f0a0178120a0a08080112040a020802"
        "620f0a0179120a0a08080112040a0208024202100d"
    )
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    assert session.run(None, {"x": np.array([-1, 2], "float32")})[0].tolist() == [0, 2]
skl2onnx:
  does: converts a model
  script: |
    import numpy as np
    import skl2onnx
    from sklearn.linear_model import LinearRegression
    x = np.eye(2, dtype="float32")
    assert skl2onnx.to_onnx(LinearRegression().fit(x, [0, 1]), x).graph.node
openvino:
  when: openvino>=2023.1
  does: compiles a model for the CPU and runs it
  script: |
    from pathlib import Path
    import numpy as np
    import openvino as ov
    # This is y = Relu(x) for two floats, in ONNX.
    Path("m.onnx").write_bytes(bytes.fromhex(
        "08073a330a0c0a0178120179220452656c751201675a0f0a0178120a0a08080112040a020802"
        "620f0a0179120a0a08080112040a0208024202100d"
    ))
    assert ov.Core().compile_model("m.onnx", "CPU")(np.array([-1, 2], "float32"))[0].tolist() == [0, 2]
  env: {CI: "true"}
gymnasium:
  does: steps an environment
  script: |
    import gymnasium
    env = gymnasium.make("CartPole-v1")
    env.reset(seed=0)
    assert env.step(env.action_space.sample())[1] == 1
gym:
  does: steps an environment
  script: |
    import gym
    env = gym.make("CartPole-v1")
    env.reset()
    assert env.step(env.action_space.sample())[1] == 1
mujoco:
  when: mujoco>=2.1.2
  does: lets a ball fall
  script: |
    import mujoco
    model = mujoco.MjModel.from_xml_string(
        '<mujoco><worldbody><body><freejoint/><geom size="1"/></body></worldbody></mujoco>'
    )
    data = mujoco.MjData(model)
    for _ in range(10):
        mujoco.mj_step(model, data)
    assert data.qpos[2] < 0
dm-control:
  when: dm-control>=1
  does: steps a task and renders a frame with no display
  script: |
    from dm_control import suite
    env = suite.load("cartpole", "balance")
    env.reset()
    env.step([0.0])
    frame = env.physics.render(32, 32, camera_id=0)
    assert frame.shape == (32, 32, 3) and frame.any()
