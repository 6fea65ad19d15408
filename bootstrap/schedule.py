"""Runs bootstraps at an interval, and continues after one fails."""

import logging
import time
from collections.abc import Callable
from datetime import timedelta
from typing import NoReturn

from shoal.errors import ShoalError
from shoal.pipeline.state.replica import NoModel

log = logging.getLogger(__name__)


def run_periodically(build: Callable[[], None], interval: timedelta) -> NoReturn:
    """Call `build` immediately and then once per `interval`, and log each `ShoalError` that it raises.

    Start times that pass while a build is running are skipped.
    """
    start_time = time.monotonic()
    interval_seconds = interval.total_seconds()
    while True:
        try:
            build()
        except NoModel as error:
            log.info("Nothing to build from. %s", error)
        except ShoalError as error:
            log.error("%s", error)
        delay_seconds = interval_seconds - (time.monotonic() - start_time) % interval_seconds
        log.info("The next bootstrap starts in %s.", timedelta(seconds=round(delay_seconds)))
        time.sleep(delay_seconds)
