"""A scikit-learn-style estimator that runs the same bootstrap and batch processing as the commands."""

import secrets
from collections.abc import Iterable
from typing import Any, Self

from shoal.api.columns import BadInput, build_documents
from shoal.api.connection import Connection, Labels, Topic
from shoal.api.parameters import Parameters
from shoal.bootstrap.job import run_bootstrap
from shoal.documents.records import Document
from shoal.errors import ShoalError
from shoal.pipeline.corrections import Corrector, get_retained_document
from shoal.settings.bootstrap import BootstrapSettings

Column = Iterable[Any]


class NotFitted(ShoalError, ValueError, AttributeError):
    """Raised when a method needs a model, and neither the clusterer nor its store has one."""

    def __init__(self) -> None:
        super().__init__(
            "There is no model yet. Call fit or partial_fit, or set store to one that has a model."
        )


class Clusterer(Parameters):
    """Clusters texts into named topics, in memory or on a `store` that workers and commands may share.

    Labels are topic numbers, or -1 for a text with no usable word. A number is valid until the next `fit`,
    and is not reused before then. `Parameters` documents the constructor's parameters.
    """

    labels_: Labels  # of the texts of the last `fit` or `partial_fit`
    _connection: Connection | None = None

    def fit(
        self,
        X: Column,
        y: object = None,
        *,
        ids: Column | None = None,
        timestamps: Column | None = None,
        fresh: bool = False,
        force: bool = False,
    ) -> Self:
        """Run a bootstrap, set `labels_` and return self. An in-memory model is replaced.

        Args:
            X: The texts, as a list, an array or a column. A missing text gets the label -1.
            y: Ignored; present for compatibility with scikit-learn.
            ids: One document id per text. By default, ids are generated from the texts and timestamps.
            timestamps: One event time per text.
            fresh: Whether to discard a store's cluster ids, names and corrections, which otherwise carry
                over.
            force: Whether to publish a model that is clearly worse than the store's current one.
        """
        documents = build_documents(X, ids, timestamps, "fit")
        _check_has_text(documents)
        config = self._build_generation_config()
        previous_connection, self._connection = self._connection, None
        try:
            connection = self._get_connection(create=True)
            run_bootstrap(connection.pipeline, documents, config, BootstrapSettings(fresh=fresh, force=force))
        except BaseException:
            self._connection = previous_connection
            raise
        self.labels_ = connection.read_labels(documents)
        return self

    def fit_predict(self, X: Column, y: object = None, **columns: Any) -> Labels:
        """Fit on the texts `X` and return `labels_`. `y` is ignored, and `columns` are keywords of `fit`."""
        return self.fit(X, y, **columns).labels_

    def partial_fit(
        self, X: Column, y: object = None, *, ids: Column | None = None, timestamps: Column | None = None
    ) -> Self:
        """Assign texts and update the model as a worker does, set `labels_` and return self.

        With no model, this runs a bootstrap if `n_clusters` is set, and otherwise starts from no clusters.

        Args:
            X: The texts, as a list, an array or a column. A missing text gets the label -1.
            y: Ignored; present for compatibility with scikit-learn.
            ids: One document id per text. A repeated id is a duplicate or an update. By default, every text
                is a new document.
            timestamps: One event time per text.
        """
        documents = build_documents(X, ids, timestamps, secrets.token_hex(6))
        config = self._build_generation_config()
        connection = self._get_connection(create=True)
        pipeline = connection.pipeline
        if self.n_clusters and not pipeline.replica.try_sync_model():
            _check_has_text(documents)
            run_bootstrap(pipeline, documents, config, BootstrapSettings())
        else:
            pipeline.create_cold_start_model(config.text, config.clustering)
            pipeline.check_granularity(self.granularity)
            try:
                for _ in pipeline.process_stream(documents):
                    pass
                pipeline.finish_maintenance()
            finally:
                pipeline.lease.release()
        self.labels_ = connection.read_labels(documents)
        return self

    def predict(self, X: Column) -> Labels:
        """Return the number of the nearest topic to each text of `X`, however low its score. Read-only."""
        documents = build_documents(X, None, None, "predict")
        connection = self._get_fitted_connection()
        return connection.get_numbers(connection.predict_cluster_ids(documents))

    @property
    def topics_(self) -> dict[int, Topic]:
        """The live clusters by number."""
        return self._get_fitted_connection().get_topics()

    def resolve(self, topic: int | str) -> Topic | None:
        """Return the live topic for the number or id `topic`, or None if it was retired with no successor."""
        connection = self._get_fitted_connection()
        return connection.get_topic(connection.replica.resolve_id(connection.get_cluster_id(topic)))

    def topic_of(self, document: str | int) -> Topic | None:
        """Return the current topic, or None, of the retained document with the id `document`."""
        connection = self._get_fitted_connection()
        return connection.get_topic(get_retained_document(connection.replica, str(document)).cluster)

    def rename(self, topic: int | str, name: str) -> None:
        """Set the label of `topic`, a number or an id, to `name`."""
        self._create_corrector().rename_cluster(self._get_cluster_id(topic), name)

    def pin(self, topic: int | str) -> None:
        """Exclude `topic`, a number or an id, from maintenance. Documents are still assigned to it."""
        self._create_corrector().pin_cluster(self._get_cluster_id(topic))

    def unpin(self, topic: int | str) -> None:
        """Remove the pin from `topic`, a number or an id."""
        self._create_corrector().unpin_cluster(self._get_cluster_id(topic))

    def merge(self, topic: int | str, into: int | str) -> None:
        """Merge `topic` into the topic `into`. Each is a number or an id."""
        self._create_corrector().merge_clusters(self._get_cluster_id(topic), self._get_cluster_id(into))

    def split(self, topic: int | str) -> Topic | None:
        """Split `topic`, a number or an id, and return the new topic. The larger part keeps its identity."""
        return self.resolve(self._create_corrector().split_cluster(self._get_cluster_id(topic))[-1].id)

    def keep_apart(self, topic: int | str, other: int | str) -> None:
        """Forbid maintenance to merge `topic` and `other`. Each is a number or an id."""
        self._create_corrector().forbid_merge(self._get_cluster_id(topic), self._get_cluster_id(other))

    def move(self, document: str | int, topic: int | str) -> None:
        """Move the retained document with the id `document` to `topic`, a number or an id."""
        self._create_corrector().move_document(str(document), self._get_cluster_id(topic))

    def close(self) -> None:
        """Close the store. An in-memory model is lost."""
        if self._connection:
            self._connection.pipeline.store.close()
            self._connection = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "topics_")

    def _get_connection(self, create: bool) -> Connection:
        store_settings, stream_settings = self._build_store_settings(), self._build_stream_settings()
        if not self._connection or self._connection.store_settings != store_settings:
            self._connection = Connection(store_settings, stream_settings, create)
        self._connection.set_stream_settings(stream_settings)
        return self._connection

    def _get_fitted_connection(self) -> Connection:
        if (
            not (self._connection or self.store)
            or not self._get_connection(create=False).replica.try_sync_model()
        ):
            raise NotFitted()
        return self._get_connection(create=False)

    def _get_cluster_id(self, topic: int | str) -> str:
        return self._get_fitted_connection().get_cluster_id(topic)

    def _create_corrector(self) -> Corrector:
        return self._get_fitted_connection().pipeline.create_corrector()


def _check_has_text(documents: list[Document]) -> None:
    if not any(document.text for document in documents):
        raise BadInput("There is no text to fit on: every value of X is missing or empty.")
