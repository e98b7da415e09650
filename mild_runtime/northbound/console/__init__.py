"""The operator's console: static files that talk to /api/v1 and hold no secret of their own."""

from hashlib import sha256
from pathlib import Path

from flask import Blueprint, Response, abort, render_template

_STATIC = Path(__file__).with_name("static")
_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_HEADERS = {
    # Trusted Types make the browser refuse to turn any string into markup.
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "Referrer-Policy": "no-referrer",
}


def blueprint() -> Blueprint:
    console = Blueprint("console", __name__, template_folder="templates")
    paths = sorted(path for path in _STATIC.rglob("*") if path.suffix in _TYPES)
    files = {path.relative_to(_STATIC).as_posix(): path.read_bytes() for path in paths}
    files["style.css"] = b"".join(content for name, content in files.items() if name.endswith(".css"))
    # With their digest in their address, files can be kept for good, and an upgrade never mixes old and new.
    folder = f"console/{sha256(b''.join(files.values())).hexdigest()[:12]}"

    @console.get("/")
    def page() -> Response:
        html = render_template("console.html", folder=folder, files=files)
        return Response(html, headers=_HEADERS | {"Cache-Control": "no-cache"})

    @console.get(f"/{folder}/<path:name>")
    def file(name: str) -> Response:
        if name not in files:
            abort(404)
        headers = _HEADERS | {"Cache-Control": "max-age=31536000, immutable"}
        return Response(files[name], headers=headers, mimetype=_TYPES[Path(name).suffix])

    return console
