import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from cohortkg.communities.notes import endpoint
from cohortkg.communities.notes.endpoint import Endpoint, generate_notes
from cohortkg.errors import CohortKGError, InputError

NOTE = "She has gout and asthma. " + "The day was otherwise quiet. " * 6 + "That is all."


def completion(text=NOTE, ending="stop"):
    return 200, json.dumps({"choices": [{"message": {"content": text}, "finish_reason": ending}]})


@pytest.fixture
def server(monkeypatch):
    """On loopback. It gives its `replies` in turn, and good notes after those."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            running.requests.append((self.path, self.headers["Authorization"], body))
            status, text = running.replies.pop(0) if running.replies else completion()
            self.send_response(status)
            self.send_header("Location", f"{running.url}/elsewhere")
            self.end_headers()
            self.wfile.write(text.encode())

        def log_message(self, *_):
            pass

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("COHORTKG_API_KEY", raising=False)
    monkeypatch.setattr(endpoint, "BACKOFF_SECONDS", 0)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as running:
        running.requests, running.replies = [], []
        running.url = f"http://127.0.0.1:{running.server_port}/v1"
        threading.Thread(target=running.serve_forever, args=[0.01], daemon=True).start()
        yield running
        running.shutdown()


def test_requests_follow_the_chat_protocol(server, tmp_path):
    notes = generate_notes(Endpoint(server.url + "/", "small", "made-up"), tmp_path, patients=5)
    assert notes["note"].tolist() == [NOTE] * 5
    assert {request[:2] for request in server.requests} == {("/v1/chat/completions", "Bearer made-up")}
    assert (
        len({body["messages"][0]["content"] for *_, body in server.requests if body["model"] == "small"}) == 5
    )


@pytest.mark.parametrize(
    "failure",
    [
        (429, "slow down"),
        (200, '{"error": {"message": "overloaded"}}'),
        (200, "<html>Sign in</html>"),
        completion(None),
        completion("I cannot help with that."),
        completion(f"Error: Error code: 400 {NOTE}"),
        completion(ending="length"),
        completion(f"<think>{NOTE}"),
    ],
)
def test_a_failure_is_never_saved_and_only_it_is_asked_for_again(server, tmp_path, failure):
    server.replies = [completion(), *[failure] * 3, failure]
    service = Endpoint(server.url, "small")
    assert generate_notes(service, tmp_path, patients=3, workers=1)["note"].tolist() == [NOTE, "", NOTE]
    assert [path.read_text() for path in tmp_path.iterdir()] == [NOTE] * 2
    server.requests.clear()
    assert generate_notes(service, tmp_path, patients=3)["note"].tolist() == [NOTE] * 3
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    "reply",
    [
        completion(f"<think>\nPerhaps lupus.\n</think>\n\n{NOTE}"),
        completion(f"Perhaps lupus.</think>{NOTE}"),
        completion(f"[THINK]Perhaps lupus.[/THINK]{NOTE}"),
        completion(ending="eos"),
        completion(ending="end_turn"),
    ],
)
def test_a_good_note_is_kept_without_the_reasoning(server, tmp_path, reply):
    server.replies = [reply]
    assert generate_notes(Endpoint(server.url, "small"), tmp_path, patients=1)["note"].tolist() == [NOTE]
    assert [path.read_text() for path in tmp_path.iterdir()] == [NOTE]
    assert len(server.requests) == 1


@pytest.mark.parametrize("status", [400, 422])
def test_a_rejected_request_is_not_repeated_and_the_servers_message_is_shown(server, tmp_path, status):
    server.replies = [(status, '{"error": {"message": "The context is too long for key made-up"}}')]
    with pytest.raises(CohortKGError, match="The context is too long") as failure:
        generate_notes(Endpoint(server.url, "small", "made-up"), tmp_path, patients=1)
    assert "made-up" not in str(failure.value)
    assert len(server.requests) == 1


def test_another_model_does_not_reuse_notes(server, tmp_path):
    for model in ("small", "large"):
        generate_notes(Endpoint(server.url, model), tmp_path, patients=2)
    assert len(server.requests) == 4


@pytest.mark.parametrize("status", [401, 302])
def test_a_refusal_or_redirect_stops_the_run(server, tmp_path, status):
    server.replies = [(status, "")]
    with pytest.raises(InputError, match=f"HTTP {status}"):
        generate_notes(Endpoint(server.url, "small"), tmp_path, patients=1)
    assert len(server.requests) == 1


def test_a_broken_service_is_given_up(server, tmp_path):
    server.replies = [(500, "")] * 3000
    with pytest.raises(CohortKGError, match="8 notes in a row"):
        generate_notes(Endpoint(server.url, "small"), tmp_path, patients=1000, workers=1)
    assert len(server.requests) < 300


def test_an_endpoint_must_be_a_web_address():
    with pytest.raises(InputError, match="should look like"):
        Endpoint("my-server/v1", "small")


def test_the_command_reports_missing_notes_and_resumes(server, cli):
    Path("terms.txt").write_text("gout\nasthma\n")
    server.replies = [(500, "")] * 3
    command = (
        f"communities terms=terms.txt export=[] generate.endpoint={server.url} generate.model=small".split()
    )
    first = cli(*command, "generate.patients=3", "generate.workers=1")
    assert (first.status, "failed for 1 notes" in first.out) == (1, True)
    assert cli(*command, "generate.patients=3").status == 0
    assert len(server.requests) == 6
    assert {key for _, key, _ in server.requests} == {None}
