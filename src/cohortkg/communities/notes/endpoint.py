"""Have a language model write notes, through an OpenAI-compatible endpoint. No patient's data is sent."""

import json
import logging
import random
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import HTTPRedirectHandler, Request, build_opener

import pandas as pd

from cohortkg.communities.notes.records import ERROR_MESSAGE
from cohortkg.errors import CohortKGError, InputError
from cohortkg.progress import track
from cohortkg.storage import digest, write_text

__all__ = ["Endpoint", "generate_notes"]

log = logging.getLogger(__name__)

NOTE_FORMAT = 1
ATTEMPTS = 3
FIRST_PAUSE_SECONDS, MAX_PAUSE_SECONDS = 1.0, 60.0
MAX_FAILURES_IN_A_ROW = 8
MAX_REPLY_BYTES = 2**22
# Shorter replies are apologies and refusals.
MIN_WORDS = 30
_SYSTEMS = (
    "cardiovascular",
    "respiratory",
    "gastrointestinal",
    "neurological",
    "musculoskeletal",
    "endocrine",
    "renal and urinary",
    "haematological",
    "dermatological",
    "psychiatric",
    "ophthalmic",
    "ear, nose and throat",
)


class _Failed(Exception):
    """This attempt gave no note, though another may."""

    def __init__(self, reason: str, retry_after: float = 0.0) -> None:
        super().__init__(reason)
        self.retry_after = retry_after


class _NoRedirects(HTTPRedirectHandler):
    """A redirect would carry the key to a host that the user did not name."""

    def redirect_request(self, *arguments: Any) -> None:
        return None


@dataclass(frozen=True)
class Endpoint:
    """A chat-completions service.

    Attributes:
        url: Its base, such as `http://localhost:8000/v1`.
        timeout: Seconds to wait for each reply.
    """

    url: str
    model: str
    key: str | None = field(default=None, repr=False)
    timeout: float = 120.0

    def __post_init__(self) -> None:
        parts = urlsplit(self.url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.username or parts.query:
            raise InputError(
                "generate.endpoint should look like http://localhost:8000/v1. A key goes in COHORTKG_API_KEY."
            )
        if self.key and not (self.key.isascii() and self.key.isprintable()):
            raise InputError("The API key has a line break or another odd character. Copy it again.")

    def complete(self, prompt: str) -> str:
        body = json.dumps({"model": self.model, "messages": [{"role": "user", "content": prompt}]}).encode()
        headers = {"Content-Type": "application/json"}
        if self.key:
            headers["Authorization"] = f"Bearer {self.key}"
        address = self.url.rstrip("/").removesuffix("/chat/completions") + "/chat/completions"
        try:
            with build_opener(_NoRedirects).open(
                Request(address, body, headers), timeout=self.timeout
            ) as reply:
                return _note_in(reply.read(MAX_REPLY_BYTES))
        except HTTPError as error:
            with error:
                answer = f"HTTP {error.code} {error.reason}"
                if error.code in (401, 403, 404, 405) or error.code < 400:
                    raise InputError(
                        f"{address} answered {answer}. Check generate.endpoint, generate.model and the key "
                        "in COHORTKG_API_KEY."
                    ) from error
                wait = error.headers.get("Retry-After", "")
                raise _Failed(answer, float(wait) if wait.isdecimal() else 0.0) from error
        except (OSError, HTTPException) as error:
            raise _Failed(f"no answer ({error})") from error


def _note_in(reply: bytes) -> str:
    try:
        choice = json.loads(reply)["choices"][0]
        note, ending = (choice["message"]["content"] or "").strip(), choice.get("finish_reason")
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise _Failed("the reply is not a chat completion") from error
    if ending not in ("stop", None):
        raise _Failed(f"the reply was cut short ({ending})")
    if ERROR_MESSAGE.match(note) or len(note.split()) < MIN_WORDS:
        raise _Failed("the reply is blank, an error message or too short for a note")
    return note


def generate_notes(
    endpoint: Endpoint, folder: Path, *, patients: int = 400, seed: int = 0, workers: int = 4
) -> pd.DataFrame:
    """Columns `patient` and `note`; the note is blank where every attempt failed.

    Each note is saved in `folder` as it arrives, and a later call asks only for those that are missing.
    """
    if patients < 1 or not 1 <= workers <= 64:
        raise InputError("generate.patients should be at least 1, and generate.workers from 1 to 64.")

    def obtain(patient: str) -> tuple[str, str]:
        prompt = _prompt(random.Random(f"{seed} {patient}"))
        path = folder / f"{patient}-{digest(NOTE_FORMAT, endpoint.model, seed, prompt)}.txt"
        if path.exists():
            return path.read_text(encoding="utf-8"), ""
        try:
            note = _with_retries(endpoint, prompt)
        except _Failed as failure:
            return "", str(failure)
        write_text(path, note, overwrite=True)
        return path.read_text(encoding="utf-8"), ""

    ids = [f"P{number:04}" for number in range(1, patients + 1)]
    notes, in_a_row = [], 0
    pool = ThreadPoolExecutor(workers)
    try:
        for patient, (note, failure) in zip(
            ids, track(pool.map(obtain, ids), "Notes", patients), strict=True
        ):
            notes.append(note)
            in_a_row = in_a_row + 1 if failure else 0
            if in_a_row >= min(patients, MAX_FAILURES_IN_A_ROW):
                raise CohortKGError(
                    f"{endpoint.url} failed for {in_a_row} notes in a row, last with: {failure}. "
                    "The notes so far are saved; run the same command to go on."
                )
            if failure:
                log.warning(f"No note for {patient}: {failure}.")
    finally:
        pool.shutdown(cancel_futures=True)
    return pd.DataFrame({"patient": ids, "note": notes})


def _with_retries(endpoint: Endpoint, prompt: str) -> str:
    for attempt in range(ATTEMPTS - 1):
        try:
            return endpoint.complete(prompt)
        except _Failed as failure:
            time.sleep(min(max(FIRST_PAUSE_SECONDS * 2**attempt, failure.retry_after), MAX_PAUSE_SECONDS))
    return endpoint.complete(prompt)


def _prompt(draw: random.Random) -> str:
    systems = " and ".join(draw.sample(_SYSTEMS, draw.randint(1, 2)))
    return (
        f"Write the history of present illness of an invented {draw.randint(1, 95)}-year-old "
        f"{draw.choice(['female', 'male'])} patient whose problems are {systems}. Mention "
        f"{draw.randint(6, 10)} diseases or symptoms that fit together, from common to rare. Reply with one "
        "paragraph of 100 to 150 words in a clinician's prose, without names, headings or comments."
    )
