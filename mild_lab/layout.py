"""The `lab:` section of a topology file: what runs on which host, and where faults enter."""

from pathlib import Path
from typing import Self

from pydantic import Field, model_validator

from mild_runtime.network.description import Description
from mild_runtime.yaml_files import Misplaced, Place, Section, YamlFile, did_you_mean


class Workload(Section):
    """The host of each role. The client shares its host with the controller and Prometheus."""

    client: str
    api: str
    analytics: str
    telemetry: str


class FaultLink(Section):
    end: str
    bulk_from: str
    bulk_to: str


class LabSection(Section):
    config: str | None = None
    workload: Workload | None = None
    fault_links: list[FaultLink] = Field(default_factory=list)


class Layout(Description):
    lab: LabSection = LabSection()  # type: ignore[assignment]

    @property
    def roles(self) -> dict[str, str]:
        return self.lab.workload.model_dump() if self.lab.workload else {}

    @property
    def bulk_hosts(self) -> list[str]:
        return sorted({host for link in self.lab.fault_links for host in (link.bulk_from, link.bulk_to)})

    def capacity(self, end: str) -> float | None:
        wanted = self.endpoint(end)
        return next((link.capacity for link in self.links if wanted in map(self.endpoint, link.ends)), None)

    @model_validator(mode="after")
    def _lab_fits_the_network(self) -> Self:
        taken: set[str] = set()
        for role, host in self.roles.items():
            self._check_host(host, taken, ["lab", "workload", role])
            taken.add(host)
        for index, link in enumerate(self.lab.fault_links):
            place: Place = ["lab", "fault_links", index]
            self._check_host(link.bulk_from, taken, [*place, "bulk_from"])
            self._check_host(link.bulk_to, taken, [*place, "bulk_to"])
            try:
                capacity = self.capacity(link.end)
            except ValueError as error:
                raise Misplaced([*place, "end"], str(error)) from None
            if capacity is None:
                raise Misplaced([*place, "end"], f"no link with a capacity ends at {link.end}")
        return self

    def _check_host(self, host: str, taken: set[str], place: Place) -> None:
        if host not in self.hosts:
            raise Misplaced(place, f"no host is named {host!r}{did_you_mean(host, list(self.hosts))}")
        if host in taken:
            raise Misplaced(place, f"host {host!r} already has a role in the workload")
        if self.hosts[host].ip.version != 4:
            raise Misplaced(place, f"host {host!r} needs an IPv4 address to run the lab's programs")


def load_layout(path: Path) -> Layout:
    return YamlFile(path).parse(Layout)
