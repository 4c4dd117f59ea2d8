"""`streamclust fit` as a whole process, against pyarrow feeding betula-cluster or only decoding."""

import tempfile
from pathlib import Path

from datasets.generate import make_centers, make_groups, write_parquet
from scripts.benchmarks.common import best_runs, cli

DECODE = """
import sys, pyarrow.parquet as pq
file = pq.ParquetFile(sys.argv[1], pre_buffer=False, buffer_size=1 << 20)
batches = file.iter_batches(65_536, columns=file.schema.names[:-1])
"""
ONLY_DECODE = DECODE + "for batch in batches: pass"
FEED_BETULA = (
    DECODE
    + """
import numpy as np, betula_cluster
model = betula_cluster.Betula(n_clusters=50, method="kmeans", feature="spherical")
for batch in batches:
    model.partial_fit(np.asarray(batch.to_tensor()))
model.partial_fit()
"""
)


def main(data_folder):
    with tempfile.TemporaryDirectory() as folder:
        big, small, model, labels = (
            Path(folder, name)
            for name in ("big.parquet", "small.parquet", "model", "labels.parquet")
        )
        for path, n_rows in ((big, 20_000_000), (small, 2_000_000)):
            write_parquet(path, make_groups(make_centers("random", 50, 16), n_rows))
        ours, tenth, labelled, decode, peer = best_runs(
            cli("fit", big, "-k", 50, "-m", model),
            cli("fit", small, "-k", 50, "-m", model),
            cli("fit", big, "-k", 50, "-m", model, "-o", labels),
            ["-c", ONLY_DECODE, big],
            ["-c", FEED_BETULA, big],
        )
    print(
        f"fit of 20M x 16: {ours.seconds:.2f} s; "
        f"with labels {labelled.seconds:.2f} s and {labelled.peak_mb:.0f} MB"
    )
    print(
        f"pyarrow feeding betula-cluster: {peer.seconds:.2f} s: {peer.seconds / ours.seconds:.1f}x"
    )
    print(
        f"only decoding: {decode.seconds:.2f} s; "
        f"the fit takes {ours.seconds / decode.seconds:.2f}x that"
    )
    print(f"peak memory: {ours.peak_mb:.0f} MB; on a tenth of the rows {tenth.peak_mb:.0f} MB")
