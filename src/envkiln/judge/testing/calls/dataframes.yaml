# Tables, query engines and checks of data.
pandas:
  does: groups, merges, converts time zones, and writes and reads CSV
  script: |
    import numpy as np
    import pandas as pd
    frame = pd.DataFrame({"k": ["a", "a", "b"], "v": np.arange(3.0)})
    frame.to_csv("a.csv.gz", index=False)
    assert pd.read_csv("a.csv.gz").merge(frame).groupby("k")["v"].sum().to_dict() == {"a": 1, "b": 2}
    assert frame["v"].rolling(2).mean().to_numpy()[-1] == 1.5
    assert pd.date_range("2020-01-01", periods=1, tz="UTC").tz_convert("Europe/Paris").hour[0] == 1
    assert "mean" in str(frame.describe())
pyarrow:
  when: pyarrow>=6
  does: writes and reads Arrow files, and takes the hour of a UTC timestamp
  script: |
    import pyarrow as pa
    import pyarrow.compute as pc
    table = pa.table({"t": pa.array([7200], pa.timestamp("s", tz="UTC"))})
    with pa.ipc.new_file("a.arrow", table.schema) as writer:
        writer.write_table(table)
    assert pc.hour(pa.ipc.open_file("a.arrow").read_all()["t"]).to_pylist() == [2]
pyarrow-pandas:
  when: pyarrow
  with: pandas
  does: writes a data frame as Parquet and reads it back
  script: |
    import sys
    import pandas as pd
    import pyarrow as pa
    frame = pd.DataFrame({"k": ["a", "b"], "v": [1.5, 2.5]})
    assert pa.Table.from_pandas(frame).to_pandas().to_dict() == frame.to_dict()
    try:
        import pyarrow._parquet
    except ImportError as error:
        # conda's pyarrow-core leaves Parquet out on purpose.
        sys.exit(0 if "libparquet" in str(error) else error)
    frame.to_parquet("a.parquet", engine="pyarrow")
    assert pd.read_parquet("a.parquet", engine="pyarrow").to_dict() == frame.to_dict()
polars:
  when: [polars>=0.13, polars-lts-cpu]
  does: writes Parquet and queries it lazily
  script: |
    import polars as pl
    pl.DataFrame({"k": ["a", "a", "b"], "v": [1, 2, 4]}).write_parquet("a.parquet")
    assert pl.scan_parquet("a.parquet").filter(pl.col("k") == "a").select(pl.col("v").sum()).collect()["v"][0] == 3
duckdb:
  does: writes CSV and queries it
  script: |
    import duckdb
    db = duckdb.connect("a.db")
    db.execute("copy (select range as n from range(4)) to 'a.csv' (header)")
    assert db.execute("select sum(n) from read_csv_auto('a.csv')").fetchall() == [(6,)]
duckdb-pandas:
  when: duckdb
  with: pandas
  does: queries a data frame
  script: |
    import duckdb
    import pandas as pd
    db = duckdb.connect()
    db.register("t", pd.DataFrame({"k": ["a", "a"], "v": [1, 2]}))
    assert db.execute("select k, sum(v) as v from t group by k").df()["v"].tolist() == [3]
dask-dataframe:
  when: dask>=2025.1
  with: [pandas>=2, pyarrow>=16]
  does: groups a partitioned data frame
  script: |
    import dask.dataframe as dd
    import pandas as pd
    frame = dd.from_pandas(pd.DataFrame({"k": [1, 1, 2], "v": [1, 2, 4]}), npartitions=2)
    assert frame.groupby("k")["v"].sum().compute().to_dict() == {1: 3, 2: 4}
pyspark:
  does: runs a job in the JVM and in a Python worker
  env: {SPARK_LOCAL_IP: 127.0.0.1, SPARK_LOCAL_HOSTNAME: localhost}
  script: |
    import os
    import sys
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    from pyspark.sql import SparkSession
    spark = SparkSession.builder.master("local[1]").config("spark.ui.enabled", "false").getOrCreate()
    assert spark.createDataFrame([(1,), (2,)], "n int").groupBy().sum("n").collect()[0][0] == 3
    spark.stop()
fastparquet:
  does: writes Parquet and reads it back
  script: |
    import fastparquet
    import pandas as pd
    fastparquet.write("a.parquet", pd.DataFrame({"k": ["a", "b"], "v": [1, 2]}), compression="SNAPPY")
    assert fastparquet.ParquetFile("a.parquet").to_pandas()["k"].tolist() == ["a", "b"]
deltalake:
  when: deltalake>=0.6
  with: pyarrow
  does: appends to a Delta table and reads it
  script: |
    import os
    import deltalake
    import pyarrow as pa
    for n in (1, 2):
        deltalake.write_deltalake(os.path.abspath("t"), pa.table({"n": [n]}), mode="append")
    assert deltalake.DeltaTable(os.path.abspath("t")).version() == 1
datafusion:
  when: datafusion>=0.7
  does: runs a query
  script: |
    import datafusion
    [batch] = datafusion.SessionContext().sql("select sum(column1) from (values (1), (2)) as t").collect()
    assert batch.column(0).to_pylist() == [3]
narwhals:
  when: narwhals>=1
  with: pandas
  does: queries a data frame
  script: |
    import narwhals as nw
    import pandas as pd
    assert nw.from_native(pd.DataFrame({"v": [1, 2, 4]})).filter(nw.col("v") > 1)["v"].sum() == 6
sqlglot:
  does: translates a query between dialects
  script: |
    import sqlglot
    assert sqlglot.transpile("select `a` from t", read="mysql", write="postgres") == ['SELECT "a" FROM t']
openpyxl:
  does: writes a workbook and reads it back
  script: |
    import openpyxl
    book = openpyxl.Workbook()
    book.active.append(["a", 1.5])
    book.save("a.xlsx")
    assert list(openpyxl.load_workbook("a.xlsx").active.values) == [("a", 1.5)]
xlsxwriter:
  does: writes a workbook
  script: |
    import zipfile
    import xlsxwriter
    with xlsxwriter.Workbook("a.xlsx") as book:
        book.add_worksheet().write(0, 0, 42)
    assert b"<v>42</v>" in zipfile.ZipFile("a.xlsx").read("xl/worksheets/sheet1.xml")
pandera:
  with: pandas
  does: finds a bad value in a data frame
  script: |
    import importlib
    import importlib.util
    import pandas as pd
    from pandera.errors import SchemaError
    pa = importlib.import_module("pandera.pandas" if importlib.util.find_spec("pandera.pandas") else "pandera")
    schema = pa.DataFrameSchema({"v": pa.Column(int, pa.Check.greater_than(0))})
    schema.validate(pd.DataFrame({"v": [1]}))
    try:
        schema.validate(pd.DataFrame({"v": [-1]}))
    except SchemaError:
        pass
    else:
        raise AssertionError("the bad value passed")
great-expectations:
  does: checks a data frame against an expectation
  env: {GX_ANALYTICS_ENABLED: "false", GE_USAGE_STATS: "false"}
  script: |
    import great_expectations as gx
    import pandas as pd
    frame = pd.DataFrame({"v": [1, 2, 9]})
    if gx.__version__.startswith("0."):
        result = gx.from_pandas(frame).expect_column_values_to_be_between("v", 0, 5)
    else:
        asset = gx.get_context(mode="ephemeral").data_sources.add_pandas("s").add_dataframe_asset("a")
        batch = asset.add_batch_definition_whole_dataframe("b").get_batch({"dataframe": frame})
        result = batch.validate(gx.expectations.ExpectColumnValuesToBeBetween(column="v", min_value=0, max_value=5))
    assert result.result["unexpected_count"] == 1, result
datasets:
  does: loads a JSON file, maps it, saves it and takes arrays from it
  env: {HF_HUB_OFFLINE: "1", HF_DATASETS_OFFLINE: "1", HF_HOME: hf}
  script: |
    from pathlib import Path
    import datasets
    Path("a.jsonl").write_text('{"n": 1}\n{"n": 2}\n')
    data = datasets.Dataset.from_json("a.jsonl", cache_dir=str(Path("cache").resolve()))
    data.map(lambda row: {"m": 2 * row["n"]}).save_to_disk("saved")
    assert datasets.load_from_disk("saved").with_format("numpy")[:]["m"].tolist() == [2, 4]
patsy:
  does: builds a design matrix from a formula
  script: |
    import patsy
    assert patsy.dmatrix("x + C(k)", {"x": [1.0, 2.0, 3.0], "k": ["a", "b", "a"]}).shape == (3, 3)
