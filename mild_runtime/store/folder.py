"""The state folder, held by one controller at a time."""

import fcntl
import os
import secrets
from pathlib import Path

from sqlalchemy import URL

from mild_runtime.errors import InputError


class StateFolder:
    def __init__(self, path: str | None) -> None:
        default = Path(os.environ.get("XDG_STATE_HOME") or "~/.local/state") / "mild"
        self.path = Path(path or default).expanduser().absolute()
        self.token_file = self.path / "admin.token"
        self.database_url = URL.create("sqlite", database=str(self.path / "state.db")).render_as_string()
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._lock = (self.path / "lock").open("w")
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            self.token = self._token()
        except BlockingIOError:
            raise InputError(
                f"another controller is using {self.path}; stop it, or set MILD_STATE_DIR"
            ) from None
        except OSError as error:
            raise InputError(
                f"cannot keep state in {self.path}: {error.strerror}; set MILD_STATE_DIR"
            ) from None

    def _token(self) -> str:
        with open(self.token_file, "a+", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.seek(0)
            if not (token := file.read().strip()):
                token = secrets.token_urlsafe(32)
                file.write(f"{token}\n")
        return token
