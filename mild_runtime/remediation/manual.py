"""Plans the remediations that an operator asks for by name, with the planners that suggestions use."""

from mild_runtime.errors import InputError
from mild_runtime.network.description import Endpoint
from mild_runtime.remediation.controls import locate
from mild_runtime.remediation.limit import plan_chosen_limit
from mild_runtime.remediation.policy import Policy
from mild_runtime.remediation.remediation import Proposal
from mild_runtime.remediation.reroute import plan_reroute
from mild_runtime.situation import Situation
from mild_runtime.yaml_files import did_you_mean


def plan_manual(
    traffic: str, link: str, rate: float | None, situation: Situation, policy: Policy
) -> Proposal:
    """A limit if there is a rate, and otherwise a reroute. Raises InputError or NoPlan."""
    config, network = situation.config, situation.network
    hop = locate(link, "link", network)
    if not isinstance(hop, Endpoint) or hop not in network.link_at:
        raise InputError(f"link: no link is known at {link!r}; give its name, or one end such as s1:2")
    names = [name for name, intent in config.intents.items() if intent.traffic]
    names += config.limitable if rate else ()
    if traffic not in names:
        kinds = "intent with traffic, and no limitable traffic," if rate else "intent with traffic"
        raise InputError(f"traffic: no {kinds} is named {traffic!r}{did_you_mean(traffic, names)}")
    if rate:
        return plan_chosen_limit(traffic, hop, rate, situation)
    return plan_reroute(hop, situation, policy, chosen=traffic)
