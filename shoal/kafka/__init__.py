"""Kafka clients: topic administration, consuming, publishing and record serialisation."""
