"""A site whose warnings of one kind have come to nothing gets fewer suggestions of that kind."""

from mild_runtime.incidents.incident import Cause
from mild_runtime.remediation.policy import Policy

_REMEMBERED_S = 86_400.0


class Caution:
    def __init__(self) -> None:
        self._wrong_at: dict[object, float] = {}

    def was_needless(self, cause: Cause, now: float) -> None:
        """A suggestion was not taken, and yet nothing failed."""
        self._wrong_at[_kind(cause)] = now

    def policy_for(self, cause: Cause, policy: Policy, now: float) -> Policy:
        wrong_at = self._wrong_at.get(_kind(cause))
        if wrong_at is None or now - wrong_at > _REMEMBERED_S:
            return policy
        return policy.model_copy(update={"confidence": max(policy.confidence, policy.wary_confidence)})


def _kind(cause: Cause) -> object:
    return cause.condition or cause.key
