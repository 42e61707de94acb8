import pickle

import grpc

from pleat.chat.v1.errors_pb2 import ErrorReason
from pleat.errors import PleatError, Reason


def test_the_proto_documents_every_reason_that_a_server_sends():
    documented = {name.removeprefix("ERROR_REASON_") for name in ErrorReason.keys()}  # noqa: SIM118
    assert documented ^ set(Reason) == {"UNSPECIFIED", "UNREACHABLE", "TIMED_OUT"}
    assert {reason.status for reason in Reason} <= set(grpc.StatusCode.__members__)


def test_a_message_is_cut_to_a_kilobyte_between_characters():
    assert PleatError(Reason.MODEL_REJECTED, "中" * 1000).message == "中" * 341


def test_an_error_can_be_passed_between_processes():
    error = pickle.loads(pickle.dumps(PleatError(Reason.OVERLOADED, "Wait.", retry_after=2)))
    assert (error.reason, str(error), error.retry_after) == (Reason.OVERLOADED, "Wait.", 2)
