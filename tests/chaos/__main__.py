"""The full chaos run: `make chaos`."""

import argparse
import functools
import shutil
import sys
import tempfile
from pathlib import Path

from tests.chaos import fault_injection
from tests.chaos.checker import format_violations
from tests.chaos.runner import run_chaos
from tools.installation import SHOAL_COMMAND
from tools.servers import KafkaServer

parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
parser.add_argument("--documents", type=int, default=200_000)
parser.add_argument("--faults", type=int, default=100)
parser.add_argument(
    "--seed", type=int, default=0, help="seeds the documents and the faults, but not their timing"
)
parser.add_argument(
    "--flaw", choices=fault_injection.FLAWS, help="inject a bug into the commit, to verify the checker"
)
options = parser.parse_args()

log = functools.partial(print, flush=True)
log_directory = Path(tempfile.mkdtemp(prefix="shoal-chaos-"))
log(f"Logs are in {log_directory}, and are kept if the run fails.")
program = fault_injection.build_command(f"break:{options.flaw}") if options.flaw else SHOAL_COMMAND
with KafkaServer() as kafka:
    violations = run_chaos(
        kafka, log_directory, options.documents, options.faults, options.seed, program, log
    )
if violations:
    sys.exit(f"FAILED\n{format_violations(violations)}")
shutil.rmtree(log_directory)
log("Passed: no record lost or duplicated, every id resolves, and the output topics match `shoal export`.")
