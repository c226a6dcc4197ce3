"""The service over a folder that changes, and its filters."""

import base64
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import urllib3

from tests.helpers import image_file, noise, write_files
from tests.usage.conftest import write_pdf
from tests.usage.served import served

pytestmark = pytest.mark.slow

SMALL = ["tiles.width=200", "depth=10"]
SYSTEMS = ("pixel", "text", "bm25", "hybrid")


def get(url, route, **fields):
    return urllib3.request("GET", url + route, fields=fields, timeout=120)


def post(url, route, body=None, **headers):
    return urllib3.request("POST", url + route, json=body, headers=headers, timeout=120)


def search(url, **options):
    reply = post(url, "/search", {"queries": [{"text": "harbour"}]} | options)
    assert reply.status == 200, reply.data
    return reply.json()["results"][0]["hits"], reply.json()["version"]


def sources(hits):
    return {hit["source"] for hit in hits}


def write_pdfs(folder, *names):
    folder.mkdir(parents=True, exist_ok=True)
    for name in names:
        write_pdf(folder / f"{name}.pdf", f"The harbour of {name}.")
    return folder


def test_requests_during_a_refresh_see_the_old_state_or_the_new(store, tmp_path):
    folder = write_pdfs(tmp_path / "docs", "a", "b", "c")
    old, new = {"a.pdf", "b.pdf", "c.pdf"}, {"b.pdf", "c.pdf", "d.pdf", "e.pdf"}
    with served(folder, store, "reader=none", *SMALL) as url, ThreadPoolExecutor(4) as pool:
        before, first = search(url)
        tiles = {hit["source"]: (hit["path"], get(url, hit["path"]).data) for hit in before}
        nothing = {"added": [], "changed": [], "removed": [], "documents": 3, "version": first}
        assert post(url, "/refresh").json() == nothing
        (folder / "a.pdf").unlink()
        write_pdfs(folder, "d", "e")
        done = threading.Event()

        def client(system):
            seen = [search(url, system=system)]
            while not done.wait(0.05):
                seen.append(search(url, system=system))
            return [*seen, search(url, system=system)]

        clients = [pool.submit(client, system) for system in SYSTEMS]
        try:
            reply = post(url, "/refresh").json()
        finally:
            done.set()
        assert (reply["added"], reply["removed"], reply["documents"]) == (["d.pdf", "e.pdf"], ["a.pdf"], 4)
        for seen in (one.result() for one in clients):
            assert all(sources(hits) == {first: old, reply["version"]: new}[version] for hits, version in seen)
            versions = [version == first for _, version in seen]
            assert versions == sorted(versions, reverse=True) and versions[0] and not versions[-1]

        # A path that was given out before is still that page's, or nobody's.
        assert get(url, tiles.pop("a.pdf")[0]).status == 404
        assert all(get(url, path).data == image for path, image in tiles.values())
        assert len({get(url, hit["path"]).data for hit in search(url)[0]}) == 4

        folder.rename(tmp_path / "unmounted")
        failed = post(url, "/refresh")
        assert failed.status == 503 and str(tmp_path) not in failed.json()["detail"]
        assert sources(search(url)[0]) == new


def test_refreshing_is_guarded_and_can_run_by_itself(store, tmp_path):
    folder = write_files(tmp_path / "docs", {"a.png": image_file(noise(64, 64))})
    with served(folder, store, "reader=none", token="sesame") as url:
        write_files(folder, {"b.png": image_file(noise(64, 64, 1))})
        assert [post(url, "/refresh", **headers).status for headers in ({}, {"Authorization": "Bearer no"})] == [
            401
        ] * 2
        routes = (
            "/",
            "/page/main.js",
            "/health",
            "/status",
            "/collection",
            "/documents",
            "/documents/a",
            "/tile/0/0/0",
        )
        assert [get(url, route).status for route in routes] == [200] * 3 + [401] * 5
        known = urllib3.request("GET", f"{url}/collection", headers={"Authorization": "Bearer sesame"}).json()
        assert known["documents"] == 1
        assert [system["name"] for system in known["systems"]] == ["pixel"]  # pictures have no text
        assert post(url, "/refresh", Authorization="Bearer sesame").json()["added"] == ["b.png"]
    with served(folder, store, "reader=none", "systems=pixel", "serve.refresh_seconds=0.1") as url:
        for header in ({"Host": "elsewhere.invalid"}, {"Origin": "https://elsewhere.invalid"}):
            assert post(url, "/refresh", **header).status == 403
        assert get(url, "/refresh").status == 405
        (folder / "a.png").unlink()
        deadline = time.monotonic() + 120
        while sources(search(url)[0]) != {"b.png"}:
            assert time.monotonic() < deadline
            time.sleep(0.2)


def test_where_applies_before_the_cut_in_every_system(store, tmp_path, server):
    folder = tmp_path / "docs"
    write_pdfs(folder / "new", "x", "y")
    write_pdfs(folder / "old", "z")
    write_pdf(folder / "old/long.pdf", *(f"harbour harbour {number}" for number in range(12)))
    write_files(folder, {"metadata.csv": "source,year\nnew/x.pdf,2024\nnew/y.pdf,2019\nold/z.pdf,2021\n"})
    recent = {"year": {"gte": 2020}}
    with served(folder, store, *SMALL, *server.overrides) as url:
        for system in SYSTEMS:
            assert sources(search(url, system=system, where=recent, n_docs=2)[0]) == {"new/x.pdf", "old/z.pdf"}
            [hit], _ = search(url, system=system, where=recent, department="new")
            assert (hit["source"], hit["metadata"]) == ("new/x.pdf", {"year": 2024})
            assert search(url, system=system, where={"kind": "html"})[0] == []
        cited = post(url, "/ask", {"question": "Where?", "where": {"year": 2019}}).json()["citations"]
        assert sources(cited) == {"new/y.pdf"}
        assert post(url, "/ask", {"question": "Where?", "where": {"year": 1900}}).status == 404
        assert len(server.requests) == 1

        listed = get(url, "/documents", where=json.dumps(recent), offset=1, limit=1).json()
        assert (listed["total"], sources(listed["documents"])) == (2, {"old/z.pdf"})
        known = get(url, "/collection").json()
        assert (known["filters"], known["folders"]) == ({"year": ["2019", "2021", "2024"]}, ["new", "old"])
        for refused, cause in [
            (post(url, "/search", {"queries": [{"text": "a"}], "where": {"yaer": 1}}), "yaer"),
            (post(url, "/ask", {"question": "Where?", "where": {"year": {"near": 1}}}), "near"),
            (post(url, "/search", {"queries": [{"text": "a"}], "where": "year"}), "where"),
            (get(url, "/documents", where="{"), "JSON"),
            (get(url, "/documents", limit=0), "limit"),
        ]:
            assert refused.status == 400 and cause in refused.json()["detail"], refused.data


def test_a_department_is_searched_as_a_where_filter_is(store, tmp_path, server):
    files = {f"loud/{n}.txt": f"harbour harbour w{n}" for n in range(3)}
    files |= {"quiet/short.txt": "harbour wall", "quiet/long.txt": "the long wall of the old harbour"}
    reranker = "models.text_reranker={_target_:tests.usage.test_collection.Wordiest,depth:2}"
    systems = ["systems=[bm25,text_global]", "+system.bm25.rerank=true", "chunks.parser=visible", reranker]
    with served(write_files(tmp_path / "docs", files), store, *systems, *server.overrides) as url:
        for narrowed in ({"where": {"source": "quiet/*"}}, {"department": "quiet"}):
            assert sources(search(url, n_docs=1, **narrowed)[0]) == {"quiet/long.txt"}
            refused = post(url, "/ask", {"question": "Which harbour?", "system": "text_global"} | narrowed)
            assert refused.status == 400 and "takes no filter" in refused.json()["detail"]


def test_a_client_is_not_told_why_a_model_behind_the_search_failed(store, tmp_path, server):
    folder = write_files(tmp_path / "docs", {"a.txt": "harbour"})
    with served(folder, store, "systems=bm25", "+system.bm25.expand=1", *server.overrides) as url:
        server.script = lambda request: (400, '{"error": "the account of lab-7 has no credit"}')
        for failed in (post(url, "/search", {"queries": [{"text": "a"}]}), post(url, "/ask", {"question": "b"})):
            assert failed.status == 503 and b"lab-7" not in failed.data


def test_a_client_is_told_why_its_own_query_failed(store, tmp_path):
    folder = write_files(tmp_path / "docs", {"a.png": image_file(noise(64, 64))})
    with served(folder, store, "reader=none", "systems=pixel") as url:
        thin = base64.b64encode(image_file(noise(900, 1))).decode()
        refused = post(url, "/search", {"queries": [{"image": thin}]})
        assert refused.status == 400 and "could not be encoded" in refused.json()["detail"]
