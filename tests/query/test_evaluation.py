import numpy as np
import pytest

from shoal.clusters.assignment.assign import compute_scores
from shoal.pipeline.corrections import commit_move
from shoal.pipeline.state.replica import open_replica
from shoal.pipeline.state.writer import Writer
from shoal.store.factory import open_store
from tests.query.fixtures import RECORDS, write_documents


def run_evaluate(cli, records, *flags):
    return cli.run_json("evaluate", write_documents(cli.directory, records), *flags)[0]


def test_evaluate_returns_perfect_scores_when_clusters_equal_classes(cli):
    agreement = run_evaluate(cli, RECORDS)["agreement"]

    assert agreement.pop("entropy") == 0
    assert list(agreement.values()) == pytest.approx([1] * 7)


def test_evaluate_counts_unseen_documents_in_their_nearest_cluster(cli):
    texts = {"car brakes": "a", "bread dough": "a", "oven bread": "b", "telescope": "c"}

    evaluation = run_evaluate(
        cli, [{"text": text, "kind": kind} for text, kind in texts.items()], "--label-field", "kind"
    )

    assert evaluation["agreement"]["purity"] == 3 / 4


def test_evaluate_counts_a_moved_document_in_its_stored_cluster(cli):
    with open_store(cli.settings) as store:
        commit_move(Writer(store), "cars-0", cli.get_cluster_id("baking-0"))

    assert run_evaluate(cli, RECORDS)["agreement"]["purity"] == pytest.approx(17 / 18)


def test_evaluate_normalises_case_whitespace_and_number_format_of_labels(cli):
    labels = ["Car repair", " car  REPAIR ", 3, 3.0, "3", 0, None, ""]

    evaluation = run_evaluate(cli, [{"text": "car", "label": label} for label in labels])

    assert {match["name"]: match["size"] for match in evaluation["classes"]} == {
        "3": 3,
        "Car repair": 2,
        "0": 1,
    }
    assert (evaluation["documents"], evaluation["labelled"]) == (8, 6)


def test_evaluate_skips_and_counts_documents_without_usable_words(cli):
    evaluation = run_evaluate(cli, [*RECORDS, {"id": "blank", "text": "the of", "label": "cars"}])

    assert (evaluation["documents"], evaluation["empty"], evaluation["labelled"]) == (18, 1, 18)


def test_evaluate_without_a_file_reports_internal_metrics_of_retained_documents(cli):
    [evaluation] = cli.run_json("evaluate")

    with open_replica(cli.settings) as replica:
        vectors = replica.model.space.vectorise_texts([record["text"] for record in RECORDS])
        _, second_scores, own_scores = np.sort(compute_scores(replica.model, vectors), axis=1).T
    assert evaluation["cohesion"] == pytest.approx(own_scores.mean())
    assert evaluation["separation"] == pytest.approx((own_scores - second_scores.clip(0)).mean())
    assert (evaluation["sizes"], evaluation["agreement"]) == (
        {"smallest": 6, "median": 6, "largest": 6},
        None,
    )


def test_evaluate_reports_f_measure_for_a_csv_only_with_a_label_column(cli):
    labelled_path, unlabelled_path = cli.directory / "labelled.csv", cli.directory / "plain.csv"
    labelled_path.write_text("Text;Label\ncar brakes;cars\nbread dough;baking\n")
    unlabelled_path.write_text("Id;Text\n1;car brakes\n2;bread dough\n")

    assert "F-measure" in cli.run_command("evaluate", str(labelled_path)).stdout
    output = cli.run_command("evaluate", str(unlabelled_path)).stdout
    assert "cohesion" in output
    assert "F-measure" not in output


def test_evaluate_fails_when_no_document_has_the_label_field(cli):
    result = cli.run_command(
        "evaluate", write_documents(cli.directory), "--label-field", "kind", expected_exit_code=1
    )

    assert "No document has a value in 'kind'" in result.stderr
