"""Record what every method gives through every interface, to show that a change alters no result.

python scripts/record_results.py before.json                on the code before
python scripts/record_results.py after.json before.json     on the code after: lists what differs

Arrays are compared to the last bit, so make both records on one machine.
"""

import contextlib
import hashlib
import json
import os
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import dask.array as da
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
from click.testing import CliRunner

import streamclust
from streamclust.cli import main as command_line

REFINED = ["kmeans", "kmedians", "pam", "clara", "clarans", "gmm"]
DENSITY = {"dbscan": {"eps": 0.3}, "optics": {}, "hdbscan": {}}
SETTINGS = {
    **{name: {"method": name, "n_clusters": 5} for name in [*REFINED, "agglomerative", "diana"]},
    **{name: {"method": name, **options} for name, options in DENSITY.items()},
    **{f"{name} refined": {"method": name, "n_clusters": 5, "refine": 3} for name in REFINED},
    **{f"{name} auto": {"method": name, "n_clusters": "auto"} for name in ("kmeans", "pam", "gmm")},
    "ward range": {"method": "agglomerative", "n_clusters": "2..7"},
    "kmodes": {"method": "kmodes", "n_clusters": 4, "columns": "colour,size"},
    "kprototypes": {"method": "kprototypes", "n_clusters": 4, "columns": "a,b,colour,size"},
    "cosine": {"n_clusters": 5, "metric": "cosine", "scale": "none"},
    "haversine": {"n_clusters": 5, "metric": "haversine", "scale": "none", "columns": "a,b"},
    "weights": {"n_clusters": 5, "weight": "w"},
    "missing": {"n_clusters": 5, "columns": "a,b,gaps", "missing": "skip"},
    "mean": {"n_clusters": 5, "columns": "a,b,gaps", "missing": "mean"},
    "outliers": {"n_clusters": 5, "remove_outliers": True},
    "outliers refined": {"n_clusters": 5, "remove_outliers": True, "refine": 2},
    "half-life": {"n_clusters": 5, "half_life": 30_000},
    "threshold": {"n_clusters": 5, "threshold": 0.2},
}
COMMON = {"columns": "a,b,c", "max_entries": 300, "scale": "zscore"}


def table(n_rows, seed):
    rng = np.random.default_rng(seed)
    groups = rng.integers(5, size=n_rows)
    centers = np.random.default_rng(0).uniform(-20, 20, (5, 3)) + seed
    frame = pd.DataFrame(centers[groups] + rng.normal(size=(n_rows, 3)), columns=[*"abc"])
    return frame.assign(
        w=rng.integers(4, size=n_rows).astype(float),
        gaps=np.where(rng.random(n_rows) < 0.05, np.nan, groups + rng.normal(size=n_rows)),
        colour=[f"c{code}" for code in groups + rng.integers(2 + seed, size=n_rows)],
        size=np.array(["s", "m", "l"])[(groups + (rng.random(n_rows) < 0.2)) % 3],
    )


def hashed(array):
    array = np.asarray(array)
    data = repr(array.tolist()).encode() if array.dtype == object else array.tobytes()
    return hashlib.sha256(data).hexdigest()[:16]


def labels_in(labels):
    return {name: hashed(labels[name].to_numpy()) for name in labels.column_names}


def of_model(model):
    """Python's messages name keywords, so only their number is compared."""
    found = model.to_dict()
    found |= {kind: len(found[kind]) for kind in ("notes", "warnings")}
    return {"json": found, "summary": [hashed(array) for array in model.summary]}


def command(line, options=None):
    flags = [
        part
        for name, value in (options or {}).items()
        for part in [f"--{name.replace('_', '-')}", *([] if value is True else [str(value)])]
    ]
    result = CliRunner().invoke(command_line, [*line.split(), *flags, "--json"], None, None, False)
    return json.loads(result.stdout) if result.exit_code == 0 else "refused"


def through_commands(options):
    found = {"fit": command("fit first.parquet -m a.model -o a.parquet", options)}
    found["labels"] = labels_in(pq.read_table("a.parquet"))
    found["assign"] = command("assign a.model later.parquet -o b.parquet --keep colour")
    found["assigned"] = labels_in(pq.read_table("b.parquet"))
    found["recluster"] = command("recluster a.model --seed 1")
    found["describe"] = command("describe a.model later.parquet --keep colour")
    del found["describe"]["ledger"]  # which names the temporary folder
    found["outliers"] = command("outliers a.model later.parquet")
    return found


def through_fit(options, source="first.parquet", **more):
    model = streamclust.fit(source, **options, **more)
    found = {"fit": of_model(model), "labels": labels_in(model.assign(source, **more).table)}
    other = streamclust.fit("later.parquet", **options)
    found["merge"] = of_model(streamclust.merge([model, other]))
    if isinstance(source, str):
        found["ingest"] = of_model(model.ingest("later.parquet", **more))
    return found


def through_resumed_ingest(options):
    options = {name: value for name, value in options.items() if name != "refine"}
    Path("bad.parquet").write_bytes(b"PAR1")
    Path("nightly.model").unlink(missing_ok=True)
    for files in (["first.parquet", "bad.parquet"], ["first.parquet", "later.parquet"]):
        with contextlib.suppress(streamclust.InputError):
            streamclust.ingest("nightly.model", files, checkpoint_every=0, **options)
    return of_model(streamclust.load("nightly.model"))


def of_birch(birch, rows):
    names = ["cluster_centers_", "cluster_ids_", "subcluster_centers_", "subcluster_labels_"]
    found = {name: hashed(getattr(birch, name)) for name in [*names, "labels_"]}
    return found | {
        "predict": hashed(birch.predict(rows)),
        "transform": hashed(birch.transform(rows[:50])),
        "score": birch.score(rows),
    }


def through_birch(options):
    first, later = pd.read_parquet("first.parquet"), pd.read_parquet("later.parquet")
    found = {"fit": of_birch(streamclust.Birch(**options).fit(first), later)}
    if not (options.get("refine") or options.get("missing") == "mean"):
        birch = streamclust.Birch(**options)
        for start in range(0, len(later), 10_000):
            found[f"at {start}"] = of_birch(birch.partial_fit(later[start:][:10_000]), first[:999])
    return found


def through_arrays(options):
    options = {name: value for name, value in options.items() if name != "columns"}
    rows = pd.read_parquet("first.parquet")[[*"abc"]].to_numpy().copy()
    found = {"fit": of_birch(birch := streamclust.Birch(**options).fit(rows), rows)}
    if not options.get("refine"):
        for size in (1, 7, 1000, 1, 30_000, 200):
            found[f"{len(found)}"] = of_birch(birch.partial_fit(rows[:size] * 1.1), rows[:999])
    found["changed"] = of_birch(birch.set_params(random_state=3), rows)
    lazy = streamclust.Birch(**options, scheduler="synchronous").fit(da.from_array(rows, 30_000))
    return found | {"dask": of_birch(lazy, rows)}


def record():
    table(140_000, 0).to_parquet("first.parquet", row_group_size=20_000)
    table(30_000, 1).to_parquet("later.parquet")
    table(300_000, 2).assign(unused=[os.urandom(200) for _ in range(300_000)]).to_parquet(
        "shards.parquet", row_group_size=50_000
    )  # large enough to be cut into three shards
    interfaces = {
        "command": through_commands,
        "fit": through_fit,
        "resumed": through_resumed_ingest,
        "birch": through_birch,
        "dask": partial(through_fit, source="shards.parquet", scheduler="synchronous"),
    }
    found = {}
    for name, settings in SETTINGS.items():
        takes_arrays = not settings.keys() & {"columns", "weight"}
        for interface, run in (
            interfaces | ({"arrays": through_arrays} if takes_arrays else {})
        ).items():
            try:
                found[f"{name}, {interface}"] = run(COMMON | settings)
            except streamclust.OptionError:
                found[f"{name}, {interface}"] = "refused"
    return json.loads(json.dumps(found))


def differences(old, new, path=""):
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        old, new = dict(enumerate(old)), dict(enumerate(new))
    if isinstance(old, dict) and isinstance(new, dict):
        for key in {**old, **new}:
            yield from differences(old.get(key), new.get(key), f"{path}/{key}")
    elif old != new:
        yield f"{path}: {str(old)[:150]} -> {str(new)[:150]}"


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    output, *earlier = (Path(name).resolve() for name in sys.argv[1:])
    warnings.simplefilter("ignore", streamclust.StreamclustWarning)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        results = record()
    output.write_text(json.dumps(results))
    changed = [
        line for old in earlier for line in differences(json.loads(old.read_text()), results)
    ]
    print(*changed, f"Recorded {len(results)} cases; {len(changed)} values differ.", sep="\n")
    sys.exit(bool(changed))
