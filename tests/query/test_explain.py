import pytest


def test_explain_lists_senses_and_hypernyms_nearest_first(cli):
    [explanation] = cli.run_json("explain", "The automobile of Zzyzx")

    automobile, unknown_word = explanation["words"]
    assert (automobile["word"], automobile["sense"]) == ("automobile", "car.n.01")
    assert automobile["hypernyms"][:2] == ["motor_vehicle.n.01", "self-propelled_vehicle.n.01"]
    assert unknown_word == {"word": "zzyzx", "sense": None, "hypernyms": []}


def test_explain_lists_only_terms_shared_with_the_cluster(cli):
    [explanation] = cli.run_json("explain", "Quokka bread")

    best_cluster = explanation["clusters"][0]
    assert (best_cluster["cluster"], best_cluster["terms"][0]["term"]) == (
        cli.get_cluster_id("baking-0"),
        "bread",
    )
    assert "quokka" not in [term["term"] for term in best_cluster["terms"]]
    assert sum(term["share"] for term in best_cluster["terms"]) + best_cluster[
        "embedding_share"
    ] == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize(
    ("text", "outcome"),
    [("The brakes of my car", "assigned"), ("Mortgage lenders raise rates", "spawned"), ("the of", "empty")],
)
def test_explain_predicts_the_result_of_assign(cli, text, outcome):
    [explanation] = cli.run_json("explain", text)
    [assignment] = cli.assign_texts({"new": text})

    assert explanation["outcome"] == assignment["outcome"] == outcome
    if outcome == "assigned":
        assert explanation["cluster"] == assignment["cluster"]
        assert explanation["clusters"][0]["score"] == pytest.approx(assignment["score"], abs=0.002)


def test_explain_reads_standard_input_and_prints_a_text_report(cli):
    output = cli.run_command("explain", "-", input="The brakes of my car\n").stdout

    assert "car.n.01" in output
    assert output.endswith(f"It would join {cli.get_cluster_id('cars-0')}.\n")
