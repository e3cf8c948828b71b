"""One round of Flower's SecAgg+ with 3 shares: its own client mod and server workflow, joined in one process.

It runs in an environment of its own, and prints CPU seconds and bytes for one device as JSON.
"""

import copy
import json
import logging
import sys
import time
from types import SimpleNamespace

import numpy as np
from flwr.app import ConfigRecord, Context, Message, RecordDict
from flwr.client.mod import secaggplus_mod
from flwr.common import Code, FitIns, FitRes, Status, ndarrays_to_parameters, parameters_to_ndarrays
from flwr.common.serde import message_to_proto
from flwr.compat.common import recorddict_compat as compat
from flwr.server.compat import LegacyContext
from flwr.server.workflow import SecAggPlusWorkflow
from flwr.server.workflow.constant import MAIN_CONFIGS_RECORD, MAIN_PARAMS_RECORD, Key
from flwr.supercore.task_identity import TaskIdentity


class Devices:
    """Stands in for the network. Copying and weighing messages is charged to neither side."""

    def __init__(self, vectors):
        self.vectors, self.contexts = vectors, {node: Context(1, node, {}, RecordDict(), {}) for node in vectors}
        self.seconds = self.seconds_with_copies = self.bytes = 0

    def send_and_receive(self, messages, timeout=None):
        entered, replies = time.process_time(), []
        for message in map(copy.deepcopy, messages):
            started = time.process_time()
            replies.append(secaggplus_mod(message, self.contexts[message.metadata.dst_node_id], self.fit))
            self.seconds += time.process_time() - started
            self.bytes += message_to_proto(replies[-1]).ByteSize()
        self.seconds_with_copies += time.process_time() - entered
        return replies

    def fit(self, message, context):
        result = FitRes(Status(Code.OK, ""), ndarrays_to_parameters([self.vectors[context.node_id]]), 1000, {})
        return Message(compat.fitres_to_recorddict(result, True), reply_to=message)


def main(devices, values):
    logging.getLogger("flwr").setLevel(logging.ERROR)
    TaskIdentity.run_id = TaskIdentity.node_id = TaskIdentity.task_id = 1
    random, nothing, means = np.random.default_rng(0), ndarrays_to_parameters([]), []
    grid = Devices({node: random.normal(size=values).astype(np.float32) for node in range(10, 10 + devices)})
    strategy = SimpleNamespace(
        configure_fit=lambda *_: [(SimpleNamespace(node_id=node), FitIns(nothing, {})) for node in grid.vectors],
        aggregate_fit=lambda _, results, __: (means.extend(parameters_to_ndarrays(results[0][1].parameters)), {}),
    )
    context = LegacyContext(Context(1, 1, {}, RecordDict(), {}), strategy=strategy)
    context.state[MAIN_CONFIGS_RECORD] = ConfigRecord({Key.CURRENT_ROUND: 1})
    context.state[MAIN_PARAMS_RECORD] = compat.parameters_to_arrayrecord(nothing, True)
    started = time.process_time()
    SecAggPlusWorkflow(num_shares=3, reconstruction_threshold=2)(grid, context)
    server = time.process_time() - started - grid.seconds_with_copies
    np.testing.assert_allclose(means[0], np.mean(list(grid.vectors.values()), axis=0), atol=1e-4)
    print(json.dumps({"device": grid.seconds / devices, "server": server / devices, "bytes": grid.bytes / devices}))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
