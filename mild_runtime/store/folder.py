"""The state folder, held by one controller at a time."""

import fcntl
import os
import secrets
from pathlib import Path

from mild_runtime.errors import InputError

DATABASE_FILE = "state.db"


def state_path(given: str | None) -> Path:
    default = Path(os.environ.get("XDG_STATE_HOME") or "~/.local/state") / "mild"
    return Path(given or default).expanduser().absolute()


def make_private(folder: Path) -> Path:
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise _unusable(folder, error) from None
    return folder


def file_url(path: Path) -> str:
    from sqlalchemy import URL  # Commands that only look for the token must start quickly.

    return URL.create("sqlite", database=str(path)).render_as_string()


class StateFolder:
    def __init__(self, path: str | None) -> None:
        self.path = make_private(state_path(path))
        self.token_file = self.path / "admin.token"
        self.database_url = file_url(self.path / DATABASE_FILE)
        try:
            self._lock = (self.path / "lock").open("w")
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            self.token = self._token()
        except BlockingIOError:
            raise InputError(
                f"another controller is using {self.path}; stop it, or set MILD_STATE_DIR"
            ) from None
        except OSError as error:
            raise _unusable(self.path, error) from None

    def _token(self) -> str:
        with open(self.token_file, "a+", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.seek(0)
            if not (token := file.read().strip()):
                token = secrets.token_urlsafe(32)
                file.write(f"{token}\n")
        return token


def _unusable(folder: Path, error: OSError) -> InputError:
    return InputError(f"cannot keep state in {folder}: {error.strerror}; set MILD_STATE_DIR")
