"""One job, to cluster rows and label them all, through each interface and beside its peers."""

from functools import cached_property, partial

import pyarrow as pa
import pyarrow.parquet as pq

import streamclust
from scripts.benchmarks.inputs import as_table
from scripts.benchmarks.measuring import (
    best,
    best_call,
    best_command,
    compare,
    flags,
    printed_centers,
    retimed,
    run_apart,
    run_call,
    time_peers,
)
from scripts.benchmarks.peers.files import Found, cluster_file, no_clustering
from scripts.benchmarks.records import BIRCH, COMMAND, FUNCTION, INTERFACES, Check
from scripts.benchmarks.tables import duration, ratio
from scripts.benchmarks.workspace import scratch

# A peer that takes longer on the array does not run again on the file. Its time there is that on
# the array plus that of reading and writing alone, which spares it its imports.
RERUN_SECONDS = 2


class Contest:
    """`Birch` meets the peers on the array. The others meet them from Parquet to Parquet.

    Each peer is a function from rows to `Found`, and `cost` scores a `Found`. The file holds
    `table` if that is given, and otherwise the rows.
    """

    def __init__(self, rows, peers, cost, weights=None, table=None):
        self.rows, self.peers, self.cost = rows, peers, cost
        self.weights, self.table = weights, table
        self.labels = scratch("labels.parquet")
        extra = {} if weights is None else {"weights": weights}
        calls = {name: partial(peer, rows, **extra) for name, peer in peers.items()}
        self.on_array = time_peers(calls, cost)
        self._on_file = {}

    def timings(self, variant="", interfaces=INTERFACES, **options):
        options = {"scale": "none"} | options  # the peers do not scale
        if BIRCH in interfaces:
            self.birch = best_call(partial(self._by_birch, options), self.cost)
            yield compare(BIRCH, self.birch, self.on_array, variant)
        if self.weights is not None:
            options["weight"] = "weight"
        if isinstance(self.rows, pa.Table):
            options["columns"] = ",".join(self.rows.column_names)
        for interface, ours, runner in [
            (FUNCTION, self._by_function, run_call),
            (COMMAND, self._by_command, run_apart),
        ]:
            if interface in interfaces:
                run = ours(options)
                peers = retimed(run, self.on_array, partial(self._peer_seconds, runner))
                yield compare(interface, run, peers, variant)

    def standings(self):
        """Every peer beside the last `Birch`, where the speed table shows only one."""
        ours = self.birch
        yield Check(f"`Birch` {duration(ours.seconds)}, cost {ours.cost:,.6g}")
        for name, peer in self.on_array.items():
            yield Check(f"{ratio(peer.seconds / ours.seconds)} {name}, cost {peer.cost:,.6g}")

    @cached_property
    def path(self):
        table = as_table(self.rows) if self.table is None else self.table
        if self.weights is not None:
            table = table.append_column("weight", [self.weights])
        pq.write_table(table, path := scratch("rows.parquet"))
        return path

    def _by_birch(self, options):
        birch = streamclust.Birch(**options)
        labels = birch.fit_predict(self.rows, sample_weight=self.weights)
        return Found(labels, birch.cluster_centers_)

    def _by_function(self, options):
        run = best_call(partial(streamclust.fit, self.path, labels=self.labels, **options))
        return self._scored(run, run.value.centers)

    def _by_command(self, options):
        run = best_command("fit", self.path, "-o", self.labels, *flags(options))
        return self._scored(run, printed_centers(run))

    def _scored(self, run, centers):
        labels = pq.read_table(self.labels, columns=["cluster"])["cluster"].drop_null().to_numpy()
        return run._replace(cost=self.cost(Found(labels, centers)))

    def _peer_seconds(self, runner, name):
        if (on_array := self.on_array[name].seconds) > RERUN_SECONDS:
            return on_array + self._seconds_on_file(runner, no_clustering)
        return self._seconds_on_file(runner, self.peers[name])

    def _seconds_on_file(self, runner, peer):
        if (runner, peer) not in self._on_file:
            takes_table = isinstance(self.rows, pa.Table)
            call = partial(cluster_file, peer, self.path, scratch("peer.parquet"), takes_table)
            self._on_file[runner, peer] = best(runner, call, is_peer=True).seconds
        return self._on_file[runner, peer]
