"""A refusal as the audit trail records it."""

from roboco.events.v1.event_pb2 import CallRefused
from roboco_common.company import plain_name
from roboco_common.errors import Refused
from roboco_common.redaction import captured, clip

# The actor of a call without a valid token.
STRANGER = "unknown"
# Past this, a flood of refusals adds nothing to the trail and would only fill the disk.
RECORDED_REFUSALS_PER_MINUTE = 300


def refusal_event(method: str, refusal: Refused, channel: str = "") -> CallRefused:
    return CallRefused(
        method=method,
        reason=refusal.reason,
        guidance=clip(captured(refusal.guidance), 1000),
        missing=[clip(captured(problem), 300) for problem in refusal.missing[:20]],
        channel=plain_name(captured(channel[:100])),
    )
