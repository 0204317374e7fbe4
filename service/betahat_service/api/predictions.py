"""Using a model on new rows."""

from fastapi import Request, Response

from betahat_service.api import examples
from betahat_service.api.openapi import json_request, make_router
from betahat_service.api.parameters import Ref
from betahat_service.api.transport import json_body, reply, service_of
from betahat_service.operations.scoring import score
from betahat_service.schemas.predictions import (
    EvaluateRequest,
    Evaluation,
    Predictions,
    PredictRequest,
)
from betahat_service.tasks.scoring import Evaluating, Predicting

router = make_router("predictions", "/v1/models/{ref}")


@router.post(
    "/predict",
    response_model=Predictions,
    openapi_extra=json_request(PredictRequest, records=examples.PREDICT),
)
async def predict(request: Request, ref: Ref) -> Response:
    """Predicts from raw rows: the model does its own encoding."""
    return reply(await score(service_of(request), ref, json_body(request), Predicting))


@router.post(
    "/evaluate",
    response_model=Evaluation,
    openapi_extra=json_request(EvaluateRequest, columns=examples.EVALUATE),
)
async def evaluate(request: Request, ref: Ref) -> Response:
    """Measures the model's errors on a labelled table, by the fit's weights if it has them."""
    return reply(await score(service_of(request), ref, json_body(request), Evaluating))
