# Graphs, optimisation, maps and the natural sciences.
networkx:
  does: finds a shortest path, and writes and reads a graph
  script: |
    import networkx as nx
    nx.write_gml(nx.cycle_graph(5), "a.gml")
    assert nx.shortest_path(nx.read_gml("a.gml"), "0", "3") == ["0", "4", "3"]
igraph:
  does: measures a graph
  script: |
    import igraph
    assert igraph.Graph.Ring(6).diameter() == 3
rustworkx:
  does: sorts a graph
  script: |
    import rustworkx
    graph = rustworkx.PyDiGraph()
    graph.extend_from_edge_list([(1, 0), (2, 1)])
    assert list(rustworkx.topological_sort(graph)) == [2, 1, 0]
cvxpy:
  does: solves a quadratic program
  script: |
    import cvxpy as cp
    x = cp.Variable(2)
    assert abs(cp.Problem(cp.Minimize(cp.sum_squares(x)), [cp.sum(x) >= 2]).solve() - 2) < 1e-2
ortools:
  does: solves a linear program
  script: |
    from ortools.linear_solver import pywraplp
    solver = pywraplp.Solver.CreateSolver("GLOP")
    x = solver.NumVar(0, 9, "x")
    solver.Add(2 * x <= 7)
    solver.Maximize(x)
    assert solver.Solve() == solver.OPTIMAL and abs(x.solution_value() - 3.5) < 1e-6
shapely:
  does: intersects two shapes
  script: |
    from shapely.geometry import Point, box
    assert box(0, 0, 2, 2).intersection(box(1, 1, 3, 3)).area == 1
    assert Point(0, 0).buffer(1).contains(Point(0.5, 0.5))
pyproj:
  does: projects a point
  env: {PROJ_NETWORK: "OFF"}
  script: |
    import pyproj
    assert round(pyproj.Transformer.from_crs(4326, 3857, always_xy=True).transform(1, 0)[0]) == 111319
geopandas:
  does: projects points, and writes and reads them
  env: {PROJ_NETWORK: "OFF"}
  script: |
    from importlib.util import find_spec
    import geopandas
    frame = geopandas.GeoDataFrame({"n": [1]}, geometry=geopandas.points_from_xy([1], [0]), crs="EPSG:4326")
    assert round(frame.to_crs(epsg=3857).geometry.x[0]) == 111319
    # conda's geopandas-base comes without a library for files.
    if find_spec("pyogrio") or find_spec("fiona"):
        frame.to_file("a.gpkg", driver="GPKG")
        assert geopandas.read_file("a.gpkg")["n"].tolist() == [1]
fiona:
  does: writes a feature and reads it back
  script: |
    import fiona
    with fiona.open("a.shp", "w", "ESRI Shapefile", {"geometry": "Point", "properties": {"n": "int"}}) as layer:
        layer.write({"geometry": {"type": "Point", "coordinates": (1, 2)}, "properties": {"n": 7}})
    with fiona.open("a.shp") as layer:
        assert [feature["properties"]["n"] for feature in layer] == [7]
rasterio:
  does: writes a GeoTIFF and reads it back
  script: |
    import numpy as np
    import rasterio
    from rasterio.transform import from_origin
    layout = dict(width=4, height=4, count=1, dtype="uint8", crs="EPSG:4326", transform=from_origin(1, 5, 1, 1))
    with rasterio.open("a.tif", "w", driver="GTiff", **layout) as raster:
        raster.write(np.ones((1, 4, 4), "uint8"))
    with rasterio.open("a.tif") as raster:
        assert raster.read().sum() == 16 and raster.crs.to_epsg() == 4326
h3:
  does: finds the cell of a point
  script: |
    import h3
    cell_of = h3.latlng_to_cell if hasattr(h3, "latlng_to_cell") else h3.geo_to_h3
    assert cell_of(0, 0, 0) == "8075fffffffffff"
geopy:
  does: measures a distance
  script: |
    from geopy.distance import geodesic
    assert round(geodesic((0, 0), (0, 1)).km) == 111
astropy:
  does: converts units and coordinates, and writes and reads FITS
  script: |
    import numpy as np
    from astropy import units
    from astropy.coordinates import SkyCoord
    from astropy.io import fits
    assert np.concatenate([[1] * units.km, [1] * units.m]).to(units.m).value.round().tolist() == [1000, 1]
    assert SkyCoord(192.86, 27.13, unit="deg").galactic.b.deg > 89
    fits.writeto("a.fits", np.eye(3))
    assert fits.getdata("a.fits").sum() == 3
pint:
  does: converts units
  script: |
    import pint
    assert round(pint.UnitRegistry().Quantity(36, "km/hour").to("m/s").magnitude) == 10
biopython:
  does: reads, translates and aligns sequences
  script: |
    import io
    from Bio import Align, SeqIO
    assert str(SeqIO.read(io.StringIO(">a\nATGGCC\n"), "fasta").seq.translate()) == "MA"
    assert Align.PairwiseAligner().score("ACGT", "ACGT") == 4
pysam:
  does: indexes a FASTA file and reads from it
  script: |
    from pathlib import Path
    import pysam
    Path("a.fa").write_text(">a\nACGTACGT\n")
    pysam.faidx("a.fa")
    assert pysam.FastaFile("a.fa").fetch("a", 2, 5) == "GTA"
anndata:
  does: writes an annotated matrix and reads it back
  script: |
    import anndata
    import numpy as np
    anndata.AnnData(np.eye(3, dtype="float32")).write_h5ad("a.h5ad")
    assert anndata.read_h5ad("a.h5ad").X.sum() == 3
scanpy:
  does: normalises counts and takes their principal components
  script: |
    import numpy as np
    import scanpy as sc
    data = sc.AnnData(np.random.RandomState(0).poisson(3, (20, 8)).astype("float32"))
    sc.pp.normalize_total(data)
    sc.pp.log1p(data)
    sc.pp.pca(data, n_comps=2)
    assert data.obsm["X_pca"].shape == (20, 2)
rdkit:
  when: [rdkit, rdkit-pypi]
  does: weighs and draws a molecule
  script: |
    from rdkit import Chem
    from rdkit.Chem import Descriptors, Draw
    molecule = Chem.MolFromSmiles("CCO")
    assert round(Descriptors.MolWt(molecule)) == 46
    assert Chem.GetAdjacencyMatrix(molecule).sum() == 4
    assert Draw.MolToImage(molecule, size=(64, 64)).size == (64, 64)
ase:
  does: computes the energy of a crystal, and writes and reads it
  script: |
    import ase.io
    from ase.build import bulk
    from ase.calculators.emt import EMT
    ase.io.write("a.xyz", bulk("Cu"))
    atoms = ase.io.read("a.xyz")
    atoms.calc = EMT()
    assert abs(atoms.get_potential_energy()) < 0.1
