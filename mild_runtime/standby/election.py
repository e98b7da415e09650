"""When a controller may take the lease."""

import logging

from sqlalchemy.exc import SQLAlchemyError

from mild_runtime.store.engines import why_failed
from mild_runtime.store.lease import Lease, Tenure

LOG = logging.getLogger(__name__)

_STALL_S_A_SWITCH = 0.008
"""A new holder cannot renew while it first works out the rules, which takes longer the more switches."""


class Election:
    """A holder has lapsed when its beat stands still for the lease's length, by the watcher's own clock."""

    def __init__(self, lease: Lease, name: str) -> None:
        self._lease = lease
        self._name = name
        self._seen: Tenure | None = None
        self._since = 0.0
        self._failing = False

    def win(self, now: float, switches: int = 0) -> bool:
        try:
            tenure = self._lease.read()
        except SQLAlchemyError as error:
            # The holder could not renew either, and gets a whole lease once the database is back.
            self._seen = None
            self._report(error)
            return False
        if tenure != self._seen:
            if tenure.holder and self._lease.shared and (self._seen and self._seen.holder) != tenure.holder:
                LOG.info("standing by: %s holds the lease", tenure.holder)
            self._seen, self._since = tenure, now
        patience = max(self._lease.seconds, _STALL_S_A_SWITCH * switches)
        if tenure.holder and self._lease.shared and now - self._since < patience:
            self._report(None)
            return False
        try:
            return self._lease.take(self._name, tenure)
        except SQLAlchemyError as error:
            self._report(error)
            return False

    def keep(self) -> bool:
        """Without the database, forwarding goes on: a successor would shut us out at the switches."""
        try:
            kept = self._lease.renew()
        except SQLAlchemyError as error:
            self._report(error)
            return True
        self._report(None)
        return kept

    def _report(self, error: SQLAlchemyError | None) -> None:
        if error and not self._failing:
            LOG.error("the database cannot be used: %s", why_failed(error))
        elif self._failing and not error:
            LOG.info("the database is back")
        self._failing = error is not None
