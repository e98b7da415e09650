"""A configuration with the files that it names, checked against each other."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import TypeVar

from mild_runtime.errors import InputError
from mild_runtime.forecast.bundle import Bundle, load_bundle
from mild_runtime.intents.config import Config
from mild_runtime.network.description import Description, load_description
from mild_runtime.remediation.policy import Policy, load_policy
from mild_runtime.shipped import Kind, locate
from mild_runtime.yaml_files import Place, YamlFile

Loaded = TypeVar("Loaded")


@dataclass(frozen=True)
class Settings:
    config: Config = field(default_factory=Config)
    description: Description = field(default_factory=Description)
    policy: Policy = field(default_factory=load_policy)
    bundle: Bundle | None = None
    suspended: frozenset[str] = frozenset()
    """Intents that are neither judged nor capped for now."""

    def check_can_replace(self, running: "Settings") -> None:
        fixed = {
            "step": (self.config.step, running.config.step),
            "network.forwarding": (self.config.network.forwarding, running.config.network.forwarding),
            "the topology file": (self.description.model_dump(), running.description.model_dump()),
        }
        for what, (new, old) in fixed.items():
            if new != old:
                raise InputError(f"a change to {what} takes a restart")

    @cached_property
    def digest(self) -> str:
        model = self.bundle and self.bundle.manifest
        return sha256(repr((self.config, self.description, self.policy, model)).encode()).hexdigest()


def load_settings(path: Path | None) -> Settings:
    if path is None:
        return Settings()
    file = YamlFile(path)
    config = file.parse(Config)

    def named(place: Place, name: str, kind: Kind) -> Path:
        return _placed(file, place, lambda: locate(name, kind, path.parent))

    description, bundle = Description(), None
    if config.network.file:
        description = load_description(named(["network", "file"], config.network.file, "topology"))
    policy_file = named(["policy"], config.policy, "policies") if config.policy else None
    policy = load_policy(policy_file, list(config.intents), config.columns, description)
    if config.model:
        folder = named(["model"], config.model, "models")
        bundle = _placed(file, ["model"], lambda: load_bundle(folder))
        if misfits := _misfits(bundle, config):
            raise file.fault(["model"], f"{config.model} does not fit: {'; '.join(misfits)}")
    return Settings(config, description, policy, bundle)


def _placed(file: YamlFile, place: Place, load: Callable[[], Loaded]) -> Loaded:
    try:
        return load()
    except InputError as error:
        raise file.fault(place, error) from None


def _misfits(bundle: Bundle, config: Config) -> list[str]:
    manifest = bundle.manifest
    misfits = []
    if manifest.step_s and not math.isclose(manifest.step_s, config.step, rel_tol=0.01):
        misfits.append(f"it was trained at a step of {manifest.step_s:g}s, not {config.step:g}s")
    for what, needed, declared in (
        ("reads KPIs", manifest.kpis, set(config.columns)),
        ("forecasts intents", manifest.intents, set(config.intents)),
    ):
        if missing := [name for name in needed if name not in declared]:
            misfits.append(f"it {what} that are not declared: {', '.join(missing)}")
    return misfits
