"""The service that one usually writes: FastAPI, pydantic, scikit-learn and joblib."""

import os
import uuid
from pathlib import Path

import joblib
import numpy as np
from fastapi import FastAPI
from pydantic import BaseModel
from sklearn.linear_model import LinearRegression

app = FastAPI()
models: dict[str, LinearRegression] = {}


class FitRequest(BaseModel):
    X: list[list[float]]
    y: list[float]


class PredictRequest(BaseModel):
    X: list[list[float]]


@app.get("/ready")
def ready() -> dict[str, str]:
    return {"status": "ok"}


@app.post("/v1/models", status_code=201)
def fit(request: FitRequest) -> dict[str, object]:
    model = LinearRegression().fit(np.array(request.X), np.array(request.y))
    model_id = uuid.uuid4().hex
    joblib.dump(model, Path(os.environ["MODELS_FOLDER"], model_id))
    models[model_id] = model
    estimates = [float(model.intercept_), *model.coef_.tolist()]
    return {"id": model_id, "coefficients": [{"estimate": value} for value in estimates]}


@app.post("/v1/models/{model_id}/predict")
def predict(model_id: str, request: PredictRequest) -> dict[str, list[float]]:
    return {"predictions": models[model_id].predict(np.array(request.X)).tolist()}
