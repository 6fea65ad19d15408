"""Real Redis, Kafka and Prometheus on free loopback ports, for the tests, the benchmarks and `make stack`.

    with RedisServer() as redis:
        redis.restart()  # on the same port, with the same data

This package must not import pytest: `make stack` has only the base install.
"""

from tools.servers.kafka_server import KafkaServer
from tools.servers.process import ChildProcess, find_free_port, wait_until
from tools.servers.programs import ProgramUnavailableError, find_program
from tools.servers.prometheus_server import PrometheusServer
from tools.servers.redis_server import RedisServer

__all__ = [
    "ChildProcess",
    "KafkaServer",
    "ProgramUnavailableError",
    "PrometheusServer",
    "RedisServer",
    "find_free_port",
    "find_program",
    "wait_until",
]
