"""The servers that betahat is timed against. Each has one process, uvloop and no access log."""

import json
import sys
from pathlib import Path

import httpx
import joblib
import numpy as np
from sklearn.linear_model import LinearRegression

from tests.server import Server, free_port


class AppServer(Server):
    def __init__(self, data_dir: Path, module: str) -> None:
        super().__init__(data_dir)
        data_dir.mkdir()
        self._app = f"benchmarks.{module}:app"
        self.environment["MODELS_FOLDER"] = str(data_dir)

    @property
    def command(self) -> list[str]:
        uvicorn = [sys.executable, "-m", "uvicorn", self._app, "--port", str(self.port)]
        return [*uvicorn, "--no-access-log", "--no-proxy-headers", "--no-server-header"]


class MlServer(Server):
    """Tuned: it predicts in its own process, with no metrics, compression or debugging."""

    path = "/v2/models/line/infer"

    def __init__(self, data_dir: Path, x: np.ndarray, y: np.ndarray) -> None:
        super().__init__(data_dir)
        data_dir.mkdir()
        joblib.dump(LinearRegression().fit(x, y), data_dir / "model.joblib")
        model = {"name": "line", "implementation": "mlserver_sklearn.SKLearnModel"}
        settings = {
            "host": "127.0.0.1",
            "http_port": self.port,
            "grpc_port": free_port(),
            "parallel_workers": 0,
            "debug": False,
            "gzip_enabled": False,
            "metrics_endpoint": None,
            "metrics_dir": str(data_dir / "metrics"),
            "environments_dir": str(data_dir / "environments"),
        }
        (data_dir / "model-settings.json").write_text(json.dumps(model))
        (data_dir / "settings.json").write_text(json.dumps(settings))

    @property
    def command(self) -> list[str | Path]:
        return [".venv/peers/mlserver/bin/mlserver", "start", self.data_dir]

    def _is_ready(self) -> bool:
        assert self.process.poll() is None, self.log.read_text()
        try:
            return self.client.get("/v2/models/line/ready").is_success
        except httpx.TransportError:
            return False
