"""Run a refinement's passes over blocks that are in memory."""

import functools
import pickle
from contextlib import ExitStack

from streamclust.core.passes import ShardContext


def scan_of(*shards, lengths=None):
    """Each shard is a list of blocks. Jobs and states are pickled, as they are on a cluster."""

    def state_of(job, blocks):
        job = pickle.loads(pickle.dumps(job, pickle.HIGHEST_PROTOCOL))
        state = functools.reduce(job.update, blocks, job.start(ShardContext(None, ExitStack())))
        return pickle.loads(pickle.dumps(job.close(state), pickle.HIGHEST_PROTOCOL))

    def scan(job):
        state = state_of(job, shards[0])
        for index in range(1, len(shards)):
            state = job.merge(state, state_of(job, shards[index]), sum(lengths[:index]))
        return job.finish(state)

    return scan
