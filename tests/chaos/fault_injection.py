"""Runs `shoal` with faults injected into its commit by monkeypatching.

    python -m tests.chaos.fault_injection INJECTIONS ARGUMENTS...

INJECTIONS are separated by commas. `kill:STEP` and `stop:STEP` send the process SIGKILL or SIGSTOP directly
after that step of its second batch. `break:FLAW` injects a bug, to verify that the checker detects it.
"""

import os
import signal
import sys

from kafka import KafkaProducer

from shoal.cli import main
from shoal.pipeline.state.checkpoints import OffsetCheckpoint, PartitionOwnership
from shoal.worker import committer, takeover

# For each commit step: the class and method of its last call, and a predicate for whether that call
# processed a batch of records.
STEPS = {
    "decide": (OffsetCheckpoint, "add_to_write", lambda checkpoint: checkpoint.outbox),
    "store": (OffsetCheckpoint, "confirm_commit", lambda checkpoint: checkpoint.outbox),
    "send": (KafkaProducer, "flush", lambda producer: producer.has_outcome_records),
    "offsets": (KafkaProducer, "send_offsets_to_transaction", lambda producer: producer.has_outcome_records),
    "publish": (KafkaProducer, "commit_transaction", lambda producer: producer.has_outcome_records),
    "drop": (PartitionOwnership, "drop_outbox", lambda ownership: ownership.offset),
}


def build_command(*injections):
    """Return the command line that runs `shoal` with `injections`."""
    return [sys.executable, "-m", "tests.chaos.fault_injection", ",".join(injections)]


def add_post_call_hook(owner, name, hook):
    """Patch the method `name` of `owner` to call `hook` with its positional arguments afterwards."""
    original = getattr(owner, name)

    def call_with_hook(self, *arguments, **options):
        result = original(self, *arguments, **options)
        hook(self, *arguments)
        return result

    setattr(owner, name, call_with_hook)


def inject_signal_after_step(step, signal_number):
    owner, name, is_batch = STEPS[step]
    batches = []

    def count_batch(target, *_):
        if is_batch(target):
            batches.append(target)
            if len(batches) == 2:
                print(f"Injecting signal {signal_number} after step {step}.", file=sys.stderr, flush=True)
                os.kill(os.getpid(), signal_number)

    def track_outcome_records(producer, topic=None, value=b"", *_):
        producer.has_outcome_records = b'"source"' in value

    KafkaProducer.has_outcome_records = False
    add_post_call_hook(KafkaProducer, "begin_transaction", track_outcome_records)
    add_post_call_hook(KafkaProducer, "send", track_outcome_records)
    add_post_call_hook(owner, name, count_batch)


def inject_empty_outbox():
    original_pack_records = committer.pack_records
    committer.pack_records = lambda records: original_pack_records([])


def inject_outbox_republication():
    plan_resumption = takeover.plan_resumption

    def plan_with_entire_outbox(ownership, *arguments):
        plan = plan_resumption(ownership, *arguments)
        plan.unpublished = [entry for _, entry in ownership.outbox]
        return plan

    takeover.plan_resumption = plan_with_entire_outbox


FLAWS = {"no-outbox": inject_empty_outbox, "republish": inject_outbox_republication}

if __name__ == "__main__":
    for injection in sys.argv.pop(1).split(","):
        kind, _, name = injection.partition(":")
        if kind == "break":
            FLAWS[name]()
        else:
            inject_signal_after_step(name, {"kill": signal.SIGKILL, "stop": signal.SIGSTOP}[kind])
    main()
