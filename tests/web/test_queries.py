import json
import re
from datetime import UTC, datetime, timedelta
from urllib.parse import quote
from urllib.request import urlopen

import pytest

from shoal.clusters.maintenance import corrections
from shoal.clusters.model.change import Change
from shoal.documents.records import Document
from shoal.pipeline.corrections import commit_move
from shoal.query import counts
from tests.bootstrap.fixtures import FIRST_TOPICS, Harness, make_documents
from tests.web.texts import MARKUP_ID, MARKUP_TEXT


def list_clusters(client, **query):
    return {
        cluster["id"]: cluster for cluster in client.get("/api/clusters", params=query).json()["clusters"]
    }


def test_clusters_report_new_and_rising_trends_on_first_request(client, harness):
    clusters = list_clusters(client, order="trend")
    trends = {id: cluster["trend"] for id, cluster in clusters.items() if cluster["trend"]}
    assert trends == {harness.find_cluster("dentistry"): "new", harness.find_cluster("sailing"): "rising"}
    assert set(list(clusters)[:2]) == trends.keys()
    dentistry = clusters[harness.find_cluster("dentistry")]["activity"]
    assert (sum(dentistry[:16]), sum(dentistry)) == (0, 20)


def test_activity_is_ordered_by_timestamp_not_input_order(make_client, tmp_path):
    documents = make_documents(*FIRST_TOPICS, count_per_topic=48) + make_documents(
        "banking", count_per_topic=60, start=48
    )
    for number, document in enumerate(documents):
        document.timestamp = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(hours=number)
    harness = Harness(store := str(tmp_path / "dated.db"))
    harness.run_bootstrap(documents[::-1], clusters=4)
    page = make_client(store).get("/api/clusters").json()
    assert [cluster["id"] for cluster in page["clusters"] if cluster["trend"]] == [
        harness.find_cluster("banking")
    ]
    assert page["window"]["end"] == "2026-01-11T11:00:00Z"


def test_activity_reflects_moves_merges_and_deletions(client, harness):
    baking, dentistry = harness.find_cluster("baking"), harness.find_cluster("dentistry")
    before = sum(list_clusters(client)[baking]["activity"])
    harness.apply_correction(corrections.plan_merge, dentistry, baking)
    commit_move(harness.worker.writer, "sailing-100", baking)
    assert sum(list_clusters(client)[baking]["activity"]) == before + 21
    harness.worker.forget_documents(
        [f"dentistry-{number}" for number in range(20)] + [f"sailing-{number}" for number in range(60, 64)]
    )
    assert sum(list_clusters(client)[baking]["activity"]) == before + 1


def test_activity_counts_only_documents_in_window(client, harness, monkeypatch):
    monkeypatch.setattr(counts, "WINDOW_DOCUMENTS", 500)
    harness.worker.process_batch(make_documents("banking", count_per_topic=900, start=60))
    clusters = list_clusters(client)
    assert sum(clusters[harness.find_cluster("sailing")]["activity"]) == 0
    assert 450 < sum(clusters[harness.find_cluster("banking")]["activity"]) < 900


def test_clusters_are_paginated_and_filtered_by_label_or_state(client, harness):
    sizes = [cluster["size"] for cluster in list_clusters(client).values()]
    assert sizes == [130, 61, 60, 60, 20]
    page = client.get("/api/clusters?offset=1&limit=1").json()
    assert (page["total"], page["size"], [cluster["size"] for cluster in page["clusters"]]) == (5, 331, [61])
    harness.apply_correction(corrections.plan_rename, baking := harness.find_cluster("baking"), "Große Brote")
    assert (
        list(list_clusters(client, match="GROSSE")) == list(list_clusters(client, match=baking)) == [baking]
    )
    assert list_clusters(client, state=["archived", "provisional"]) == {}


def test_cluster_detail_for_merged_id_returns_successor_phrases_documents_and_lineage(client, harness):
    sailing, dentistry, baking = map(harness.find_cluster, ["sailing", "dentistry", "baking"])
    harness.apply_correction(corrections.plan_cannot_link, sailing, baking)
    harness.apply_correction(corrections.plan_merge, dentistry, sailing)
    detail = client.get(f"/api/clusters/{dentistry}").json()
    assert (detail["id"], detail["size"]) == (sailing, 150)
    assert re.search("mast|keel|rudder|harbour|anchor|yacht", " ".join(detail["phrases"]))
    assert [document["id"] for document in detail["latest"][:2]] == ["sailing-129", "sailing-128"]
    assert {sample["id"] for sample in detail["samples"]} < harness.get_members(sailing)
    assert detail["lineage"]["absorbed"] == [dentistry]
    assert [other["id"] for other in detail["lineage"]["apart"]] == [baking]
    assert [correction["kind"] for correction in detail["lineage"]["corrections"]] == ["merged", "parted"]


def test_cluster_detail_lists_split_halves_as_nearest_neighbours_and_in_lineage(client, harness):
    [part] = harness.apply_correction(
        corrections.plan_split, sailing := harness.find_cluster("sailing")
    ).created
    parent, child = (client.get(f"/api/clusters/{id}").json() for id in (sailing, part.id))
    assert (parent["neighbours"][0]["id"], child["neighbours"][0]["id"]) == (part.id, sailing)
    assert (parent["lineage"]["parts"][0]["id"], child["lineage"]["origin"]["id"]) == (part.id, sailing)


def test_cluster_detail_and_hierarchy_handle_cluster_with_all_documents_deleted(client, harness):
    harness.worker.forget_documents(list(harness.get_members(dentistry := harness.find_cluster("dentistry"))))
    detail = client.get(f"/api/clusters/{dentistry}").json()
    assert [detail[field] for field in ("phrases", "samples", "latest", "neighbours")] == [[], [], [], []]
    assert client.get("/api/hierarchy").json()["size"] == 311


def test_resolve_returns_same_id_successor_or_null(client, harness):
    baking, banking, sailing = map(harness.find_cluster, ["baking", "banking", "sailing"])
    harness.apply_correction(corrections.plan_merge, banking, baking)
    harness.apply_correction(lambda model: Change(successors={sailing: None}))
    resolved = [client.get(f"/api/resolve/{id}").json()["cluster"] for id in (baking, banking, sailing)]
    assert resolved == [baking, baking, None]
    assert client.get(f"/api/clusters/{sailing}").status_code == 410


def test_document_endpoint_accepts_id_with_special_characters(start_server, store, harness):
    document = json.load(urlopen(f"{start_server(store)}/api/documents/{quote(MARKUP_ID, safe='')}"))
    assert (document["id"], document["text"], document["cluster"]) == (
        MARKUP_ID,
        MARKUP_TEXT,
        harness.find_cluster("baking"),
    )


def test_classify_matches_stream_assignment(client, harness):
    texts = ["comet orbit nebula planet eclipse", "", "violin cello sonata orchestra", "the \ud800 of"]
    body = json.dumps({"texts": texts})
    responses = client.post(
        "/api/classify", content=body, headers={"Content-Type": "application/json"}
    ).json()
    assert [response["outcome"] for response in responses] == ["assigned", "empty", "spawned", "empty"]
    [assignment] = harness.worker.process_batch([Document("next", texts[0])])
    assert (responses[0]["cluster"], responses[0]["score"]) == (assignment.cluster, assignment.score)
    assert client.post("/api/classify", json={"texts": []}).json() == []


def test_read_only_endpoints_leave_store_unchanged(client, harness):
    baking = harness.find_cluster("baking")
    before = harness.read_contents()
    paths = ["status", "clusters", f"clusters/{baking}", f"resolve/{baking}", "hierarchy", "search?q=bread"]
    responses = [client.get(f"/api/{path}") for path in [*paths, "documents/baking-1"]]
    responses.append(client.post("/api/classify", json={"texts": ["violin sonata"] * 20}))
    responses.append(client.post("/api/explain", json={"text": "violin sonata"}))
    assert {response.status_code for response in responses} == {200}
    assert harness.read_contents() == before
    assert client.get("/api/status").json() == responses[0].json()


@pytest.mark.parametrize(
    ("path", "body", "status", "message"),
    [
        ("clusters/c-none", None, 404, "'c-none' is unknown"),
        ("resolve/%00%0A", None, 404, "is unknown"),
        ("documents/none", None, 404, "No document 'none' is retained"),
        ("documents/%00", None, 404, "is retained"),
        ("clusters?limit=0", None, 400, "query.limit: .* 1"),
        ("search?q=the", None, 400, "no word to search for"),
        ("nothing", None, 404, "Not Found"),
        ("classify", {"texts": "one"}, 400, "body.texts: .*list"),
        ("classify", {"texts": ["a"] * 1001}, 400, "at most 1000"),
        ("corrections/pin", {}, 400, "body.cluster: Field required"),
    ],
)
def test_invalid_request_returns_one_line_error_with_cause(client, path, body, status, message):
    response = client.request("GET" if body is None else "POST", f"/api/{path}", json=body)
    assert response.status_code == status
    assert re.fullmatch(f".*{message}.*", response.json()["error"])


def test_openapi_schema_resolves_all_references_and_has_no_external_url(client):
    response = client.get("/openapi.json")
    schema = response.json()
    assert set(re.findall(r'"\$ref":"#/components/schemas/([^"]+)"', response.text)) <= set(
        schema["components"]["schemas"]
    )
    classify = schema["paths"]["/api/classify"]["post"]["responses"]["200"]["content"]["application/json"]
    assert classify["schema"]["items"] == {"$ref": "#/components/schemas/Classification"}
    assert "://" not in response.text
