"""The controller's REST API, as the recorder, the demo and the tests use it."""

from pathlib import Path
from typing import Any

import requests

from mild_lab.errors import LabError


class Rest:
    def __init__(self, url: str, token_file: Path) -> None:
        self.url = url
        self.token_file = token_file

    def ready(self) -> bool:
        return requests.get(f"{self.url}/readyz", timeout=10).ok

    def get(self, path: str) -> Any:
        return self._call("GET", path)

    def items(self, path: str) -> list[Any]:
        """Newest first."""
        return self.get(path)["items"]

    def post(self, path: str, body: object = None) -> Any:
        return self._call("POST", path, body)

    def _call(self, method: str, path: str, body: object = None) -> Any:
        headers = {"Authorization": f"Bearer {self.token_file.read_text().strip()}"}
        try:
            answer = requests.request(
                method, f"{self.url}/api/v1/{path}", json=body, headers=headers, timeout=30
            )
        except requests.RequestException as error:
            raise LabError(f"the controller did not answer {method} {path}: {error}") from None
        if not answer.ok:
            raise LabError(f"{method} {path} gave {answer.status_code}: {answer.text.strip()}")
        return answer.json()
