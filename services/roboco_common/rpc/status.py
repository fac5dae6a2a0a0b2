"""Refusals on the wire: a canonical code, with an ErrorInfo for the reason and a list of the problems."""

import grpc
from google.rpc import error_details_pb2, status_pb2

from roboco_common.errors import Refused
from roboco_common.redaction import clip

DETAILS = "grpc-status-details-bin"
# gRPC starts to drop a status whose metadata is over 8 KB, and the guidance is sent twice.
GUIDANCE_BYTES, PROBLEM_BYTES = 800, 3000

KINDS = {kind.code: kind for kind in Refused.__subclasses__() if "code" in vars(kind)}


def _within(text: str, most_bytes: int) -> str:
    return text.encode(errors="replace")[:most_bytes].decode(errors="ignore")


def to_status(refusal: Refused) -> tuple[grpc.StatusCode, str, tuple[tuple[str, bytes]]]:
    code = grpc.StatusCode[refusal.code]
    guidance = _within(refusal.guidance, GUIDANCE_BYTES)
    problems = refusal.missing[:40]
    failure = error_details_pb2.PreconditionFailure()
    for problem in problems:
        failure.violations.add(description=_within(clip(problem, 600), PROBLEM_BYTES // len(problems)))
    status = status_pb2.Status(code=code.value[0], message=guidance)
    status.details.add().Pack(error_details_pb2.ErrorInfo(reason=refusal.reason, domain="roboco"))
    if problems:
        status.details.add().Pack(failure)
    return code, guidance, ((DETAILS, status.SerializeToString()),)


def from_status(error: grpc.aio.AioRpcError) -> Refused | None:
    """The refusal that a service sent, or None if the failure was gRPC's own."""
    encoded = (error.trailing_metadata() or grpc.aio.Metadata()).get(DETAILS)
    if not isinstance(encoded, bytes):
        return None
    status = status_pb2.Status.FromString(encoded)
    info, failure = error_details_pb2.ErrorInfo(), error_details_pb2.PreconditionFailure()
    for detail in status.details:
        if not detail.Unpack(info):
            detail.Unpack(failure)
    kind = KINDS.get(error.code().name, Refused)
    return kind(info.reason, status.message, [violation.description for violation in failure.violations])
