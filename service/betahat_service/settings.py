"""Every setting. Each is read from the environment variable BETAHAT_<NAME>."""

import os
from functools import cached_property
from pathlib import Path

from pydantic import ByteSize, Field, PositiveFloat, PositiveInt
from pydantic_settings import BaseSettings, SettingsConfigDict

from betahat.limits import Limits

PREFIX = "BETAHAT_"
_IDLE_PROCESS_BYTES = 300 * 10**6


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix=PREFIX, env_ignore_empty=True, frozen=True)

    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65535)
    data_dir: Path = Path("betahat-data")
    workers: PositiveInt = 1

    # Each of these is per server worker.
    fit_processes: PositiveInt = 2
    blas_threads: PositiveInt | None = None  # by default, an equal share of the cores
    queue_size: int = Field(16, ge=0)
    cache_size: ByteSize = ByteSize(256 * 10**6)
    max_connections: int = Field(1_000, ge=2)

    time_limit: PositiveFloat = 600  # seconds
    max_body_size: ByteSize = ByteSize(256 * 10**6)
    max_upload_size: ByteSize = ByteSize(10 * 10**9)
    max_fit_memory: ByteSize = ByteSize(Limits.memory_bytes)
    max_levels: PositiveInt = Limits.levels
    max_design_columns: PositiveInt = Limits.design_columns
    max_formula_length: PositiveInt = Limits.formula_characters
    max_members: PositiveInt = Limits.members
    max_ensemble_depth: PositiveInt = Limits.ensemble_depth
    max_analysis_fits: PositiveInt = Limits.analysis_fits

    @cached_property
    def limits(self) -> Limits:
        return Limits(
            self.max_fit_memory,
            self.max_levels,
            self.max_design_columns,
            self.max_formula_length,
            self.max_members,
            self.max_ensemble_depth,
            self.max_analysis_fits,
        )

    @property
    def threads_per_fit(self) -> int:
        share = (os.cpu_count() or 1) // (self.workers * self.fit_processes)
        return self.blas_threads or min(max(share, 1), 8)

    @property
    def process_memory(self) -> int:
        """The size at which a fit process is stopped, whatever its work was estimated to take."""
        return _IDLE_PROCESS_BYTES + self.max_body_size + self.max_fit_memory


VARIABLES = {PREFIX + name.upper() for name in Settings.model_fields}
