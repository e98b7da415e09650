"""The operator's console: static files that talk to /api/v1 and hold no secret of their own."""

from pathlib import Path

from flask import Blueprint, Response, render_template

_STATIC = Path(__file__).with_name("static")
_HEADERS = {
    # Trusted Types make the browser refuse to turn any string into markup.
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}


def blueprint() -> Blueprint:
    console = Blueprint(
        "console", __name__, static_folder=_STATIC, static_url_path="/console", template_folder="templates"
    )
    files = sorted(path.relative_to(_STATIC).as_posix() for path in _STATIC.rglob("*.*"))

    @console.get("/")
    def page() -> str:
        # The page names every module, so that the browser need not find them one import at a time.
        return render_template("console.html", files=files)

    @console.after_request
    def protect(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response

    return console
