"""The long-running job that clusters a Kafka topic."""
