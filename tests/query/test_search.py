import pytest

from shoal.clusters.maintenance import corrections
from shoal.pipeline.corrections import commit_correction
from shoal.pipeline.state.replica import open_replica
from shoal.pipeline.state.writer import Writer
from shoal.query.search import EXTRA_MATCH_COUNT, Retriever
from shoal.store.factory import open_store
from tests.query.fixtures import write_documents


@pytest.fixture
def retriever(cli):
    """Yield a long-lived retriever whose index is built before the test changes the store."""
    with open_replica(cli.settings) as replica:
        retriever = Retriever(replica)
        retriever.sync_index()
        yield retriever


def list_document_ids(clusters):
    return [document.id for cluster in clusters for document in cluster.documents]


@pytest.mark.parametrize("query", ["car", "Automobile", "automobiles"])
def test_search_finds_the_same_documents_for_a_word_and_its_synonyms(cli, query):
    [cluster] = cli.run_json("search", query)

    assert cluster["id"] == cli.get_cluster_id("cars-0")
    assert sorted(document["id"] for document in cluster["documents"]) == [
        f"cars-{number}" for number in range(6)
    ]


def test_search_ranks_the_only_document_with_a_rare_word_first(cli):
    assert cli.run_json("search", "zanzibar")[0]["documents"][0]["id"] == "cars-5"


def test_search_sorts_documents_by_score_and_applies_the_limit(cli):
    documents = cli.run_json("search", "rye", "bread", "--limit", "3")[0]["documents"]

    assert [len(documents), documents[0]["id"]] == [3, "baking-5"]
    assert documents == sorted(documents, key=lambda document: -document["score"])


def test_search_without_matches_reports_on_stderr(cli):
    result = cli.run_command("search", "mortgage")

    assert (result.stdout, result.stderr) == ("", "Nothing matches.\n")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["the of"], "no word to search for"),
        (["car " * 300], "has 1,200 characters"),
        (["car", "--limit", "0"], "must be from 1 to 1,000, not 0"),
    ],
)
def test_search_rejects_an_invalid_query_or_limit_with_the_cause(cli, arguments, message):
    assert message in cli.run_command("search", *arguments, expected_exit_code=1).stderr


def test_search_output_contains_no_terminal_control_characters(cli):
    cli.assign_texts({"odd\x1b[2J": "quokka\x1b]0;title\x07\r\nsighting"})

    [line] = [line for line in cli.run_command("search", "quokka").stdout.split("\n") if "sighting" in line]

    assert line.isprintable()


def test_retriever_reflects_inserts_updates_and_deletes_after_indexing(cli, retriever):
    cli.assign_texts({"new": "A quokka sat on my car", "cars-5": "The car needs a wash"})
    assert list_document_ids(retriever.search_documents("quokka"))[0] == "new"
    assert "cars-5" not in list_document_ids(retriever.search_documents("zanzibar"))

    cli.run_command("forget", "new")
    assert "new" not in list_document_ids(retriever.search_documents("quokka"))


def test_retriever_finds_an_old_match_ranked_below_many_stale_index_entries(cli, retriever):
    newer_ids = [f"later-{number}" for number in range(2 * EXTRA_MATCH_COUNT)]
    cli.assign_texts(dict.fromkeys(newer_ids, "Zanzibar"))
    assert list_document_ids(retriever.search_documents("zanzibar", limit=1))[0] in newer_ids

    cli.assign_texts(dict.fromkeys(newer_ids, "The oven is hot"))

    assert list_document_ids(retriever.search_documents("zanzibar", limit=1)) == ["cars-5"]


def test_retriever_groups_documents_under_the_successor_after_a_merge(cli, retriever):
    with open_store(cli.settings) as store:
        cluster_ids = [cli.get_cluster_id("cars-0"), cli.get_cluster_id("baking-0")]
        commit_correction(Writer(store), lambda model: corrections.plan_merge(model, *cluster_ids))

    assert [cluster.id for cluster in retriever.search_documents("car bread")] == [
        cli.get_cluster_id("cars-0")
    ]


def test_retriever_finds_documents_after_a_bootstrap_with_other_enrichment(cli, retriever):
    cli.run_command("bootstrap", "--from-store", "--enrich", "none", "--force")

    assert retriever.search_documents("car", limit=1)[0].id == cli.get_cluster_id("cars-0")


@pytest.mark.parametrize("command", ["search", "explain", "evaluate"])
def test_read_only_command_does_not_modify_the_store(cli, command):
    def read_store_items():
        with open_store(cli.settings, read_only=True) as store:
            return dict(store.iter_items(""))

    expected_items = read_store_items()
    unseen_path = write_documents(cli.directory, [{"text": "A quokka on my car", "label": "animals"}])

    cli.run_command(command, unseen_path if command == "evaluate" else "A quokka on my car")

    assert read_store_items() == expected_items
