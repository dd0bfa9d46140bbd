import asyncio
import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from kinfold.web import advising, limits
from kinfold.web.gate import Gate

JSON = {"content-type": "application/json"}


@pytest.mark.parametrize(
    "headers",
    [
        {"host": "ward.example:8642"},
        {"host": "127.0.0.1.example"},
        {"origin": "http://ward.example"},
        {"origin": "http://127.0.0.1:9999"},
        {"origin": "null"},
        {"sec-fetch-site": "same-site"},
    ],
)
def test_other_hosts_and_sites_are_refused(shared_client, case, headers):
    assert shared_client.get("/api/patients", headers=headers).status_code == 403
    assert shared_client.post("/api/patients", json={"case": case}, headers=headers).status_code == 403
    assert shared_client.post("/api/evaluations", headers=headers).status_code == 403
    assert shared_client.get("/api/patients", headers={"origin": "http://127.0.0.1:8642"}).json() == []


@pytest.mark.parametrize(
    ("content", "headers", "status"),
    [
        ("{}", {"content-type": "text/plain"}, 415),
        ("{}", {}, 415),
        (" " * (limits.JSON_BYTES + 1), JSON, 413),
        ("[" * 100_000, JSON, 422),
        ('"' + '\\"' * 90_000, JSON, 422),
        ("{", JSON, 422),
        ("", JSON, 422),
        (b"\xff\xfe{", JSON, 400),
        ('{"\\ud800": NaN, "case": {"name": "\\ud800", "amounts": [Infinity]}}', JSON, 422),
    ],
    ids=range(9),
)
def test_bad_bodies_get_a_sentence(shared_client, content, headers, status):
    answer = shared_client.post("/api/recommendations", content=content, headers=headers)
    assert answer.status_code == status and answer.json()["problems"][0]["message"]


def test_brackets_in_text_are_not_nesting(client, case):
    assert client.post("/api/patients", json={"case": case | {"name": '"' + "[" * 50}}).status_code == 200


@pytest.mark.parametrize(("declared", "most"), [([], 11), ([(b"content-length", b"5000000")], 0)])
def test_a_large_upload_is_not_read_to_its_end(declared, most):
    chunks, sent = [], []

    async def receive():
        chunks.append(bytes(limits.UPLOAD_BYTES // 10))
        return {"type": "http.request", "body": chunks[-1], "more_body": True}

    async def send(message):
        sent.append(message)

    headers = [(b"host", b"localhost"), (b"content-type", b"application/octet-stream"), *declared]
    scope = {"type": "http", "method": "POST", "path": "/api/tables", "headers": headers}
    # In a thread of its own, as Playwright may hold this one's loop.
    with ThreadPoolExecutor() as pool:
        pool.submit(asyncio.run, Gate(None)(scope, receive, send)).result()
    assert sent[0]["status"] == 413 and len(chunks) == most


def test_a_fault_shows_no_traceback(client, case, monkeypatch):
    monkeypatch.setattr(advising, "dose", lambda *_, **__: 1 / 0)
    answer = client.post("/api/recommendations", json={"case": case})
    assert answer.status_code == 500 and "division" not in answer.text and answer.json()["problems"]


def test_nothing_comes_from_outside(client):
    page = client.get("/")
    policy = page.headers["content-security-policy"]
    assert "default-src 'none'" in policy and "unsafe" not in policy
    assert all(
        client.get(link).status_code == 200 for link in re.findall(r'(?:src|href)="([^#].*?)"', page.text)
    )
    for path in ("/docs", "/redoc", "/static/../app.py", "/static/%2e%2e/hints.toml", "/api/patients/1"):
        assert client.get(path).status_code == 404
    assert client.get(f"/api/patients/{10**30}").status_code == 422


def test_the_api_is_described(client):
    description = client.get("/api/openapi.json").json()
    assert "Submission" in json.dumps(description["paths"]["/api/recommendations"]["post"]["requestBody"])
    assert description["components"]["schemas"]["Dose"]["required"] == ["time", "amount", "infusion"]
