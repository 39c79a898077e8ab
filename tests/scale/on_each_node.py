"""Started by torchrun: runs the commands in a JSON file, so that they share the cost of one start."""

import json
import os
import sys
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO
from pathlib import Path

import torch

from bibridge.cli import main
from bibridge.data import store_writer as prepare
from bibridge.runtime.sliced_tensors import my_slice
from bibridge.tasks.captions.encoding import ShardEncoder
from bibridge.training import learner as learning
from bibridge.training.learner import Learner

jobs_file = Path(sys.argv[1])
prepare._ITEMS_PER_SHARD = 6
learning._VALIDATION_BATCHES = 1  # Validation would take most of the time.
state_dict, encode, facts = Learner.state_dict, ShardEncoder.encode, {}


def noting_what_is_held(learner):
    groups = {
        "weights": learner._live.predictor.state_dict(),
        "average": learner.replicas.average(),
        "optimiser": learner._optimisers.state_dict(),
    }
    facts["share_held"] = {
        name: sum(my_slice(each).numel() for each in group.values()) / sum(map(torch.numel, group.values()))
        for name, group in groups.items()
    }
    if learner._live.auxiliary:
        facts["decoder"] = [weight.double().sum().item() for weight in learner._live.decoder.parameters()]
    return state_dict(learner)


def counting_shards(encoder, items):
    facts["shards_encoded"] = facts.get("shards_encoded", 0) + 1
    return encode(encoder, items)


Learner.state_dict, ShardEncoder.encode = noting_what_is_held, counting_shards
outcomes = {}
for name, arguments in json.loads(jobs_file.read_text()).items():
    facts.clear()
    with redirect_stdout(StringIO()) as out, redirect_stderr(StringIO()) as err:
        try:
            main(arguments)
        except SystemExit as stop:
            outcomes[name] = {"status": stop.code, "out": out.getvalue(), "err": err.getvalue(), **facts}
jobs_file.with_name(f"rank-{os.environ['RANK']}.json").write_text(json.dumps(outcomes))
