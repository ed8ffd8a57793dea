"""Have a language model write notes, through an OpenAI-compatible endpoint. No patient's data is sent."""

import logging
import random
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import pandas as pd

from cohortkg.communities.notes.corpus import ERROR_MESSAGE
from cohortkg.errors import CohortKGError, InputError, import_extra
from cohortkg.progress import track
from cohortkg.storage import digest, write_text

__all__ = ["Endpoint", "generate_notes"]

log = logging.getLogger(__name__)

NOTE_FORMAT = 1
ATTEMPTS = 3
BACKOFF_SECONDS, MAX_PAUSE_SECONDS = 1.0, 60
MAX_FAILURES_IN_A_ROW = 8
# Shorter replies are apologies and refusals.
MIN_WORDS = 30
_TRANSIENT_STATUSES = (408, 429, 500, 502, 503, 504)
# Servers have many names for a normal end ("stop", "eos", "end_turn"), and few for an abnormal one.
_CUT_SHORT = ("length", "max_tokens", "model_length", "content_filter", "error", "abort")
# Some chat templates put the opening tag in the prompt, so the reply has only the closing one.
_REASONING = re.compile(
    r"(?is)\A.*[<\[]/(?:think|thinking|reasoning)[>\]]|[<\[](?:think|thinking|reasoning)[>\]].*"
)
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


class _RequestFailed(Exception):
    """The server gave no completion. Whatever was worth retrying has been retried."""


class _UnusableReply(Exception):
    """The completion is no note, though another sample may be."""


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

    def write_note(self, prompt: str) -> str:
        for _ in range(ATTEMPTS - 1):
            with suppress(_UnusableReply):
                return _note_in(self._post(prompt))
        return _note_in(self._post(prompt))

    def _post(self, prompt: str) -> Any:
        requests = import_extra("requests", "communities")
        retries = import_extra("urllib3", "communities").Retry(
            total=ATTEMPTS - 1,
            allowed_methods=["POST"],
            status_forcelist=_TRANSIENT_STATUSES,
            backoff_factor=BACKOFF_SECONDS,
            retry_after_max=MAX_PAUSE_SECONDS,
            raise_on_status=False,
        )
        address = self.url.rstrip("/").removesuffix("/chat/completions") + "/chat/completions"
        try:
            with requests.Session() as session:
                for scheme in ("http://", "https://"):
                    session.mount(scheme, requests.adapters.HTTPAdapter(max_retries=retries))
                reply = session.post(
                    address,
                    json={"model": self.model, "messages": [{"role": "user", "content": prompt}]},
                    # Without `auth`, requests would send what ~/.netrc holds.
                    auth=self._authorise,
                    timeout=self.timeout,
                    # A redirect would lead to a host that the user did not name.
                    allow_redirects=False,
                )
        except requests.RequestException as error:
            raise _RequestFailed(f"no answer ({error})") from error
        if reply.status_code == 200:
            return reply
        message = reply.text.replace(self.key, "[key]") if self.key else reply.text
        answer = f"HTTP {reply.status_code} {reply.reason} {' '.join(message.split())[:300]}".strip()
        if reply.status_code in (401, 403, 404, 405) or reply.status_code < 400:
            raise InputError(
                f"{address} answered {answer}. Check generate.endpoint, generate.model and the key in "
                "COHORTKG_API_KEY."
            )
        raise _RequestFailed(answer)

    def _authorise(self, request: Any) -> Any:
        if self.key:
            request.headers["Authorization"] = f"Bearer {self.key}"
        return request


def _note_in(reply: Any) -> str:
    try:
        choice = reply.json()["choices"][0]
        note, ending = _without_reasoning(choice["message"]["content"] or ""), choice.get("finish_reason")
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise _UnusableReply("the reply is not a chat completion") from error
    if str(ending).lower() in _CUT_SHORT:
        raise _UnusableReply(f"the reply was cut short ({ending})")
    if ERROR_MESSAGE.match(note) or len(note.split()) < MIN_WORDS:
        raise _UnusableReply("the reply is blank, an error message or too short for a note")
    return note


def _without_reasoning(text: str) -> str:
    return _REASONING.sub("", text).strip()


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
        if not path.exists():
            try:
                write_text(path, endpoint.write_note(prompt), overwrite=True)
            except (_RequestFailed, _UnusableReply) as failure:
                return "", str(failure)
        # Release 0.1.0 saved the model's reasoning with the note.
        return _without_reasoning(path.read_text(encoding="utf-8")), ""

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


def _prompt(draw: random.Random) -> str:
    systems = " and ".join(draw.sample(_SYSTEMS, draw.randint(1, 2)))
    return (
        f"Write the history of present illness of an invented {draw.randint(1, 95)}-year-old "
        f"{draw.choice(['female', 'male'])} patient whose problems are {systems}. Mention "
        f"{draw.randint(6, 10)} diseases or symptoms that fit together, from common to rare. Reply with one "
        "paragraph of 100 to 150 words in a clinician's prose, without names, headings or comments."
    )
