"""Builds a collapsed model."""

from shoal.bootstrap.configuration import GenerationConfig
from shoal.bootstrap.job import run_bootstrap
from shoal.clusters.parameters import ModelParameters, RevisionParameters
from shoal.documents.records import Document
from shoal.pipeline.pipeline import Pipeline
from shoal.settings.bootstrap import BootstrapSettings
from shoal.settings.clustering import ClusteringSettings, StreamSettings
from tests.clusters.fixtures import KNOWN_TOPICS, make_documents

FOOTER = "Download the new rewards app today and collect bonus points on weekend purchases at partner shops"


def collapse_model(store):
    """Return a pipeline in which a footer, whose detection is turned off, has taken 600 of 720 documents."""
    parameters = ModelParameters(revision=RevisionParameters(boilerplate_interval=10**9))
    pipeline = Pipeline(store, StreamSettings(upkeep="off"), parameters=parameters)
    config = GenerationConfig(ClusteringSettings(len(KNOWN_TOPICS)))
    run_bootstrap(pipeline, make_documents(*KNOWN_TOPICS), config, BootstrapSettings())
    documents = make_documents(*KNOWN_TOPICS, count_per_topic=200, start=40)
    pipeline.process_batch([Document(d.id, f"{d.text}. {FOOTER}. {FOOTER[::-1]}.") for d in documents])
    pipeline.finish_maintenance()
    pipeline.replica.sync_model()
    assert pipeline.replica.model.sizes.max() == 600
    return pipeline
