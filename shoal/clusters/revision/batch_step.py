"""Assigns a batch, and revises the model if the batch shows that its fit no longer holds."""

from collections.abc import Callable, Collection, Sequence

from shoal.clusters.assignment.assign import BatchDecision, assign_batch
from shoal.clusters.model.change import Change
from shoal.clusters.model.model import Model
from shoal.clusters.revision.boilerplate import plan_boilerplate_removal
from shoal.documents.records import Document, get_texts
from shoal.settings.clustering import StreamSettings
from shoal.vectors.matrix import Vectors


def decide_batch(
    model: Model,
    documents: Sequence[Document],
    vectors: Vectors,
    settings: StreamSettings,
    list_manual_ids: Callable[[], Collection[str]] = tuple,
) -> tuple[BatchDecision, list[Change]]:
    """Return the assignments of a batch, and all changes to apply, in order. The last is the decision's.

    Args:
        model: The current clusters. It is not modified.
        documents: At most a few thousand, with texts and distinct ids.
        vectors: One row per document, in the space of `model`.
        settings: The user's stream settings.
        list_manual_ids: Returns the ids of the documents that a user has moved.
    """
    decision = assign_batch(model, documents, vectors, settings)
    calibration, parameters = model.calibration, model.parameters.revision
    added = decision.change.added_samples
    sample_count = len(model.samples) + (len(added.ids) if added else 0)
    due_count = max(parameters.growth_factor * calibration.fitted_sample_count, parameters.min_samples)
    if calibration.is_young and sample_count >= due_count:
        from shoal.clusters.revision.regrouping import regroup_model  # imports SciPy, which slows start-up

        is_young = sample_count < parameters.mature_samples
        decision = regroup_model(model, documents, decision, settings, list_manual_ids(), is_young)
    elif removal := plan_boilerplate_removal(model, documents, settings):
        cleaned = Model.from_bytes(model.to_bytes(), model.parameters)
        cleaned.apply_change(removal)
        decision = assign_batch(
            cleaned, documents, cleaned.space.vectorise_texts(get_texts(documents)), settings
        )
        return decision, [removal, decision.change]
    return decision, [decision.change]
