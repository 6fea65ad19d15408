import numpy as np

from shoal.clusters.assignment.refinement import count_arrivals, refine_assignments
from shoal.clusters.maintenance import corrections
from shoal.clusters.parameters import BatchRefinementParameters
from tests.clusters.fixtures import StreamHarness, make_documents


def run_refinement(stream, documents, slots, score=0.1):
    vectors, scores = stream.vectorise_documents(documents), np.full(len(documents), score, np.float32)
    model = stream.model
    matches = model.sums.find_nearest(vectors, model.parameters.scoring)
    slots = np.array(slots)
    slots, scores, arrivals = refine_assignments(
        model, vectors, matches, slots, scores, count_arrivals(model, slots)
    )
    assert arrivals.tolist() == count_arrivals(model, slots).tolist()
    return slots, scores


def test_refine_assignments_moves_documents_from_a_neighbour_to_the_new_cluster():
    stream = StreamHarness.from_bootstrap()
    slots, scores = run_refinement(
        stream, make_documents("dentistry", count_per_topic=35), [3] * 25 + [0] * 10
    )

    assert slots.tolist() == [3] * 35
    assert 0.5 < scores[25:].min() <= scores[25:].max() < 1


def test_refine_assignments_keeps_slots_below_min_arrival_count():
    initial_slots = [3] * (BatchRefinementParameters().min_arrival_count - 1) + [0] * 10
    documents = make_documents("dentistry", count_per_topic=len(initial_slots))
    slots, _ = run_refinement(StreamHarness.from_bootstrap(), documents, initial_slots)
    assert slots.tolist() == initial_slots


def test_refine_assignments_never_empties_a_new_cluster():
    slots, _ = run_refinement(
        StreamHarness.from_bootstrap(), make_documents("dentistry", count_per_topic=44), [3] * 40 + [4] * 4
    )
    assert slots.tolist() == [3] * 40 + [4] * 4


def test_refine_assignments_moves_nothing_into_a_user_merged_cluster():
    stream = StreamHarness.from_bootstrap()
    baking, sailing = (stream.find_cluster(topic).id for topic in ("baking", "sailing"))
    stream.apply_change(corrections.plan_merge(stream.model, sailing, baking))
    initial_slots = stream.model.get_slots([baking] * 60 + [stream.find_cluster("astronomy").id] * 5).tolist()

    assert (
        run_refinement(stream, make_documents("dentistry", count_per_topic=65), initial_slots)[0].tolist()
        == initial_slots
    )
