"""Errors, as RFC 9457 has them."""

from betahat_service.schemas.base import Reply


class Fault(Reply):
    location: str
    """The field at fault, such as `model.penalty` or `X[3][0]`."""
    message: str


class Problem(Reply):
    title: str
    status: int
    detail: str
    """Names the cause and the remedy."""
    code: str
    """Stable, for programs: `invalid_request`, `invalid_data`, `not_found` and others."""
    errors: list[Fault]
    """At most 20."""
