# File formats, object stores and databases.
h5py:
  does: writes a compressed array and reads it back
  script: |
    import h5py
    import numpy as np
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("a", data=np.arange(4), compression="gzip")
    with h5py.File("a.h5", "r") as file:
        assert file["a"][:].sum() == 6
netcdf4:
  does: writes a variable and reads it back
  script: |
    import netCDF4
    with netCDF4.Dataset("a.nc", "w") as file:
        file.createDimension("x", 2)
        file.createVariable("a", "f4", ("x",), zlib=True)[:] = [1, 2]
    with netCDF4.Dataset("a.nc") as file:
        assert file["a"][:].sum() == 3
tables:
  does: writes an array and reads it back
  script: |
    import numpy as np
    import tables
    with tables.open_file("a.h5", "w") as file:
        file.create_carray("/", "a", obj=np.arange(4), filters=tables.Filters(1, "zlib"))
    with tables.open_file("a.h5") as file:
        assert file.root.a[:].sum() == 6
zarr:
  does: writes a chunked array and reads it back
  script: |
    import zarr
    zarr.open("a.zarr", mode="w", shape=(8,), chunks=(4,), dtype="i4")[:] = 2
    assert zarr.open("a.zarr", mode="r")[:].sum() == 16
numcodecs:
  does: compresses an array and restores it
  script: |
    import numcodecs
    import numpy as np
    codec = numcodecs.Blosc()
    assert np.frombuffer(codec.decode(codec.encode(np.arange(99.0)))).sum() == 4851
tensorstore:
  does: writes an array and reads it back
  script: |
    import os
    import tensorstore as ts
    spec = {"driver": "zarr", "kvstore": {"driver": "file", "path": os.path.abspath("a")}}
    ts.open(spec, create=True, dtype=ts.int32, shape=[4]).result().write(2).result()
    assert ts.open(spec).result().read().result().sum() == 8
lmdb:
  does: stores a value and reads it back
  script: |
    import lmdb
    db = lmdb.open("db")
    with db.begin(write=True) as change:
        change.put(b"k", b"v")
    with db.begin() as view:
        assert view.get(b"k") == b"v"
webdataset:
  when: webdataset>=0.2
  does: writes a shard and reads it back
  script: |
    import webdataset
    with webdataset.TarWriter("a.tar") as shard:
        shard.write({"__key__": "a", "txt": "cat"})
    assert [row["txt"] for row in webdataset.WebDataset("a.tar", shardshuffle=False).decode()] == ["cat"]
fastavro:
  does: writes records and reads them back
  script: |
    import fastavro
    with open("a.avro", "wb") as file:
        fastavro.writer(file, {"type": "record", "name": "r", "fields": [{"name": "n", "type": "int"}]}, [{"n": 7}])
    with open("a.avro", "rb") as file:
        assert list(fastavro.reader(file)) == [{"n": 7}]
protobuf:
  does: encodes a message and decodes it
  script: |
    from google.protobuf import json_format, struct_pb2
    message = json_format.ParseDict({"k": "v"}, struct_pb2.Struct())
    assert struct_pb2.Struct.FromString(message.SerializeToString())["k"] == "v"
msgpack:
  when: msgpack>=1
  does: encodes a value and decodes it
  script: |
    import msgpack
    assert msgpack.unpackb(msgpack.packb({"k": [1, 2.5]})) == {"k": [1, 2.5]}
orjson:
  does: encodes a value and decodes it
  script: |
    import orjson
    assert orjson.loads(orjson.dumps({"k": [1, 2.5]})) == {"k": [1, 2.5]}
zstandard:
  when: zstandard>=0.15
  does: compresses data and restores it
  script: |
    import zstandard
    assert zstandard.decompress(zstandard.compress(b"cat" * 99)) == b"cat" * 99
cloudpickle:
  does: pickles a function and calls its copy
  script: |
    import pickle
    import cloudpickle
    assert pickle.loads(cloudpickle.dumps(lambda n: n + 1))(1) == 2
dill:
  does: pickles a function and calls its copy
  script: |
    import dill
    assert dill.loads(dill.dumps(lambda n: n + 1))(1) == 2
fsspec:
  does: writes a compressed file and finds it again
  script: |
    import fsspec
    with fsspec.open("a.txt.gz", "wt", compression="gzip") as file:
        file.write("cat")
    with fsspec.open_files("*.gz", "rt", compression="gzip")[0] as file:
        assert file.read() == "cat"
boto3:
  does: reads an object from an S3 stub on loopback
  env: {AWS_EC2_METADATA_DISABLED: "true"}
  script: |
    import http.server
    import threading
    from pathlib import Path
    import boto3
    Path("bucket").mkdir()
    Path("bucket/key").write_text("cat")
    server = http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    url = "http://127.0.0.1:%d" % server.server_port
    s3 = boto3.client("s3", "us-east-1", endpoint_url=url, aws_access_key_id="a", aws_secret_access_key="b")
    assert s3.get_object(Bucket="bucket", Key="key")["Body"].read() == b"cat"
s3fs:
  when: s3fs>=2021
  does: reads an object from an S3 stub on loopback
  env: {AWS_EC2_METADATA_DISABLED: "true"}
  script: |
    import http.server
    import threading
    from pathlib import Path
    import s3fs
    Path("bucket").mkdir()
    Path("bucket/key").write_text("cat")
    server = http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    options = {"endpoint_url": "http://127.0.0.1:%d" % server.server_port, "region_name": "us-east-1"}
    assert s3fs.S3FileSystem(key="a", secret="b", client_kwargs=options).cat_file("bucket/key") == b"cat"
smart-open:
  does: writes a compressed file and reads it back
  script: |
    import smart_open
    with smart_open.open("a.txt.gz", "w") as file:
        file.write("cat")
    assert smart_open.open("a.txt.gz").read() == "cat"
sqlalchemy:
  when: sqlalchemy>=1.4
  does: stores a row in SQLite and queries it
  script: |
    import sqlalchemy as sa
    table = sa.Table("t", sa.MetaData(), sa.Column("n", sa.Integer))
    with sa.create_engine("sqlite:///a.db").begin() as db:
        table.create(db)
        db.execute(table.insert(), [{"n": 1}, {"n": 2}])
        assert db.execute(sa.select(sa.func.sum(table.c.n))).scalar() == 3
psycopg2:
  when: [psycopg2-binary, psycopg2]
  does: has libpq parse an address and try a socket
  script: |
    import os
    import psycopg2
    assert psycopg2.extensions.parse_dsn("postgresql:///a") == {"dbname": "a"}
    try:
        psycopg2.connect(host=os.getcwd(), user="a")
    except psycopg2.OperationalError as error:
        assert ".s.PGSQL" in str(error), error
pymongo:
  when: pymongo>=3.9
  does: encodes a document and decodes it
  script: |
    import bson
    import pymongo
    assert bson.decode(bson.encode({"n": pymongo.DESCENDING})) == {"n": -1}
chromadb:
  when: chromadb>=0.4
  does: stores vectors and finds the nearest
  env: {ANONYMIZED_TELEMETRY: "False"}
  script: |
    import chromadb
    collection = chromadb.PersistentClient("db").create_collection("things")
    collection.add(ids=["a", "b"], embeddings=[[1.0, 0.0], [0.0, 1.0]])
    assert collection.query(query_embeddings=[[0.1, 0.9]], n_results=1)["ids"] == [["b"]]
qdrant-client:
  when: qdrant-client>=1.2
  does: stores vectors in memory and finds the nearest
  script: |
    from qdrant_client import QdrantClient, models
    db = QdrantClient(":memory:")
    db.create_collection("c", vectors_config=models.VectorParams(size=2, distance=models.Distance.DOT))
    db.upsert("c", [models.PointStruct(id=n, vector=[float(n), 1.0]) for n in (1, 2)])
    found = db.query_points("c", [1.0, 0.0]).points if hasattr(db, "query_points") else db.search("c", [1.0, 0.0])
    assert found[0].id == 2
lancedb:
  when: lancedb>=0.4
  does: stores vectors and finds the nearest
  script: |
    import lancedb
    table = lancedb.connect("db").create_table("t", [{"vector": [1.0, 0.0], "n": 1}, {"vector": [0.0, 1.0], "n": 2}])
    assert table.search([0.1, 0.9]).limit(1).to_arrow()["n"].to_pylist() == [2]
