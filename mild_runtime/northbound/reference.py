"""The OpenAPI description, and a page to browse it that needs no internet."""

import re
from importlib.resources import files
from typing import Any

from apiflask import APIFlask
from flask import Blueprint

from mild_runtime.northbound.guard import is_guarded, role_needed
from mild_runtime.northbound.problems import MEDIA_TYPE, Problem

_ASSETS = "/docs/assets"


def describe(app: APIFlask) -> None:
    app.register_blueprint(
        Blueprint(
            "assets", __name__, static_folder=str(files("flask_swagger_ui") / "dist"), static_url_path=_ASSETS
        )
    )
    app.config.update(
        OPENAPI_VERSION="3.1.0",
        DESCRIPTION="Closed-loop intent assurance for OpenFlow networks.",
        SECURITY_SCHEMES={"token": {"type": "http", "scheme": "bearer"}},
        AUTO_SERVERS=False,
        SWAGGER_UI_CONFIG={"validatorUrl": "none"},
        DOCS_FAVICON=f"{_ASSETS}/favicon-32x32.png",
        SWAGGER_UI_CSS=f"{_ASSETS}/swagger-ui.css",
        SWAGGER_UI_BUNDLE_JS=f"{_ASSETS}/swagger-ui-bundle.js",
        SWAGGER_UI_STANDALONE_PRESET_JS=f"{_ASSETS}/swagger-ui-standalone-preset.js",
    )

    @app.spec_processor
    def add_roles_and_problems(spec: Any) -> Any:
        schemas = spec["components"]["schemas"]
        problem = Problem.model_json_schema(ref_template="#/components/schemas/Problem.{model}")
        schemas |= {f"Problem.{name}": each for name, each in problem.pop("$defs").items()}
        schemas["Problem"] = problem
        del schemas["HTTPError"], schemas["ValidationError"]
        content = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
        for rule in app.url_map.iter_rules():
            operations = spec["paths"].get(re.sub(r"<(?:\w+:)?(\w+)>", r"{\1}", rule.rule), {})
            for method in (rule.methods or set()) & set(map(str.upper, operations)):
                operation = operations[method.lower()]
                responses = operation["responses"]
                if is_guarded(rule.rule):
                    role = role_needed(app.view_functions[rule.endpoint], method)
                    operation["security"] = [{"token": []}]
                    operation["description"] = f"{operation.get('description', '')}\n\nRole: {role}.".strip()
                responses["default"] = {"description": "A problem, as in RFC 9457"}
                for status, response in responses.items():
                    if status >= "400":
                        response["content"] = content
        return spec
