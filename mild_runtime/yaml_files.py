"""Reads a YAML file into a pydantic model, and places every fault by file and line."""

import re
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, TypeVar

import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator

from mild_runtime.errors import InputError

MAX_BYTES = 8_000_000
MAX_NODES = 400_000
MAX_DEPTH = 20
_HINTS = {
    "\t": "YAML is indented with spaces, not tabs",
    "\xa0": "there is a non-breaking space here, as pasted text often has",
    "```": "remove the Markdown fence",
}
_WORD = re.compile(r"[\w .,%+-]{0,20}")
Place = Sequence[str | int]


class Misplaced(ValueError):
    """Raised by a validator to point at a key below the section that it checks."""

    def __init__(self, place: Place, cause: str) -> None:
        super().__init__(cause)
        self.place = tuple(place)


def did_you_mean(word: str, choices: Sequence[str]) -> str:
    close = get_close_matches(word.lower(), choices, n=1)
    if close:
        return f"; did you mean {close[0]!r}?"
    return f"; choose from {', '.join(choices[:12])}" if choices else ""


class _Blank(str):
    """What stands after a key with nothing written, as opposed to `null` or a quoted empty text."""


class Section(BaseModel):
    """A mapping in a file. Unknown keys are refused, and `null` gives a key its default."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys_only(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return {} if given is None or isinstance(given, _Blank) else given
        known = {field.alias or name: field for name, field in cls.model_fields.items()}
        for key, value in given.items():
            if key not in known and ":" in str(key):
                # What follows the colon may be a secret, so the key is not repeated.
                raise ValueError(f"{key.partition(':')[0]!r} needs to be a key, with a space after its colon")
            if key not in known:
                raise Misplaced([key], f"unknown key{did_you_mean(str(key), list(known))}")
            # An empty section is harmless, but a forgotten `from:` would select every host.
            if isinstance(value, _Blank) and not (
                known[key].default_factory or isinstance(known[key].default, Section)
            ):
                raise Misplaced([key], "has no value")
        return {
            key: value for key, value in given.items() if value is not None and not isinstance(value, _Blank)
        }


def any_case(word: object) -> object:
    return word.lower() if isinstance(word, str) else word


Model = TypeVar("Model", bound=BaseModel)
Item = TypeVar("Item")
Listed = Annotated[list[Item], BeforeValidator(lambda given: [given] if isinstance(given, str) else given)]
"""A list, whose brackets may be left out when it has one item."""


class YamlFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._nodes_left = MAX_NODES
        try:
            with path.open("rb") as file:
                content = file.read(MAX_BYTES + 1)
            if len(content) > MAX_BYTES:
                raise InputError(f"{path}: larger than the limit of {MAX_BYTES // 10**6} MB")
            self._refuse_deep_nesting(content)
            self._root = yaml.compose(content, yaml.CSafeLoader)
            self._data = self._plain(self._root, 0) if self._root else None
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}") from None
        except yaml.MarkedYAMLError as error:
            raise InputError(self._syntax_fault(error, content)) from None
        except yaml.YAMLError as error:
            raise InputError(f"{path}: not UTF-8 text: {str(error).splitlines()[0]}") from None

    def parse(self, model: type[Model]) -> Model:
        try:
            return model.model_validate(self._data, context={"folder": self.path.parent})
        except ValidationError as error:
            faults = [self.fault(*explain(detail)) for detail in error.errors()[:20]]
            raise InputError("\n".join(map(str, faults))) from None

    def fault(self, place: Place, cause: object) -> InputError:
        node, line = self._root, 0
        for key in place:
            for name, start, child in _children(node):
                if name == str(key):
                    node, line = child, start.start_mark.line
                    break
        keys = ".".join(str(key) for key in place if key != "[key]")
        return InputError(f"{self.path}:{line + 1}: {keys + ': ' if keys else ''}{cause}")

    def _refuse_deep_nesting(self, content: bytes) -> None:
        # libyaml composes recursively in C, so depth is checked on the event stream first.
        depth = 0
        for event in yaml.parse(content, yaml.CSafeLoader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH:
                line = event.start_mark.line if event.start_mark else 0
                raise InputError(f"{self.path}:{line + 1}: nested deeper than {MAX_DEPTH}")

    def _plain(self, node: yaml.Node, depth: int) -> Any:
        """Scalars stay text for pydantic to read: YAML 1.1 makes `no` false and `1:2` sixty-two."""
        self._nodes_left -= 1
        if self._nodes_left < 0 or depth > MAX_DEPTH:
            line = node.start_mark.line + 1
            raise InputError(f"{self.path}:{line}: more than {MAX_NODES:,} values with aliases expanded")
        if isinstance(node, yaml.ScalarNode):
            return (None if node.value else _Blank()) if node.tag.endswith(":null") else node.value
        if isinstance(node, yaml.SequenceNode):
            return [self._plain(item, depth + 1) for item in node.value]
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for name, key, child in _children(node):
            value = self._plain(child, depth + 1)
            if name == "<<" and isinstance(value, dict):
                merged |= value
            elif name in own:
                raise InputError(f"{self.path}:{key.start_mark.line + 1}: {name!r} is given twice")
            else:
                own[name] = value
        return merged | own

    def _syntax_fault(self, error: yaml.MarkedYAMLError, content: bytes) -> str:
        line = error.problem_mark.line if error.problem_mark else 0
        near = b"".join(content.splitlines()[max(0, line - 1) : line + 1])
        hint = next((f"; {hint}" for mark, hint in _HINTS.items() if mark.encode() in near), "")
        return f"{self.path}:{line + 1}: not valid YAML: {error.problem}{hint}"


def _children(node: yaml.Node | None) -> Iterator[tuple[str, yaml.Node, yaml.Node]]:
    if isinstance(node, yaml.MappingNode):
        yield from ((str(key.value), key, child) for key, child in node.value)
    elif isinstance(node, yaml.SequenceNode):
        yield from ((str(index), child, child) for index, child in enumerate(node.value))


def explain(detail: Any) -> tuple[Place, str]:
    error = detail.get("ctx", {}).get("error")
    if isinstance(error, ValueError):
        return (*detail["loc"], *getattr(error, "place", ())), str(error)
    if detail["type"] == "missing":
        return detail["loc"], "is required"
    wants_mapping = detail["type"] in ("model_type", "dict_type")
    expected = "should be a mapping of keys to values" if wants_mapping else detail["msg"]
    # A value of the wrong shape is often one put a level too high, and may be a password or a hook's URL.
    quotable = not detail["type"].endswith("_type") and _WORD.fullmatch(given := str(detail["input"]))
    return detail["loc"], expected.removeprefix("Input ") + (f", not {given!r}" if quotable else "")
