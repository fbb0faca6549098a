"""What is known of common packages, from their source, that a trace of an import cannot show."""

from __future__ import annotations

import os
import sys
from typing import Any

# A package imports these only once it is used, and nearly every training uses it so.
LATE_IMPORTS = {"torch": "torch._dynamo"}
# Where there is a GPU, DeepSpeed opens the GPU as it loads.
if not any(map(os.path.exists, ("/dev/nvidiactl", "/dev/kfd", "/dev/accel", "/dev/dri"))):
    LATE_IMPORTS["transformers.trainer"] = "deepspeed"

# No compiled library reads variables that start with these as it loads.
PYTHON_VARIABLES: tuple[str, ...] = (
    "ACCELERATE_",
    "HF_",
    "HYDRA_",
    "PL_",
    "TRANSFORMERS_",
    "WANDB_",
)
PYTHON_VARIABLES += ("LOCAL_RANK", "MASTER_", "PYTHON", "RANK", "TOKENIZERS_", "WORLD_SIZE")
THREAD_VARIABLES = ("OMP_", "GOMP_", "KMP_", "MKL_", "OPENBLAS_")

# Modules that make a random value which only has to be unique within a process.
HARMLESS_IDS = (
    "diffusers.utils.hub_utils",  # a session's id in the HTTP user agent
    "joblib._multiprocessing_helpers",  # names a semaphore that it removes at once
    "mlflow.telemetry",
    "multiprocess.process",  # the key for the process's own children
    "numpy.random",  # the global generator, which each rank seeds anew
    "opentelemetry.context",
    "rich.style",
    "scipy.stats._distribution_infrastructure",  # examples in its documentation
    "sympy.core.symbol",
    "torch.distributed._composable.contract",
    "transformers.utils.hub",  # a session's id in the HTTP user agent
)
# Modules that draw so many numbers from NumPy's global generator, which ranks may share.
HARMLESS_NUMPY_DRAWS = {"jax._src.clusters.k8s_cluster": 5}  # pauses between tries
# Its allocator starts this thread, and does without it after a fork.
HARMLESS_THREADS = ("jemalloc_bg_thd",)


def renew_directory(directory: Any, suffix: str = "") -> None:
    directory.__init__(suffix)


def renew_lightning_rank(module: Any) -> None:
    module.rank_zero_only.rank = module._get_rank() or 0


def renew_torchmetrics_rank(module: Any) -> None:
    module.rank_zero_only.rank = int(os.environ.get("LOCAL_RANK", 0))


def renew_template_directory(module: Any) -> None:
    if hasattr(module, "_TEMP_DIR"):
        renew_directory(module._TEMP_DIR)
        position = sys.path.index(module.INSTANTIATED_TEMPLATE_DIR_PATH)
        sys.path[position] = module.INSTANTIATED_TEMPLATE_DIR_PATH = module._TEMP_DIR.name


def renew_media_directory(module: Any) -> None:
    renew_directory(module.MEDIA_TMP, "wandb-media")


def renew_artifact_directory(module: Any) -> None:
    if hasattr(module.Artifact, "_TMP_DIR"):
        renew_directory(module.Artifact._TMP_DIR, "wandb-artifacts")


def renew_watched_process(module: Any) -> None:
    field = getattr(module.Settings, "model_fields", {}).get("x_stats_pid")
    if field:
        field.default = os.getpid()
        module.Settings.model_rebuild(force=True)


# Modules that keep a value of their process in one place, and what gives a rank its own value.
RENEWALS = {
    "lightning.fabric.utilities.rank_zero": renew_lightning_rank,
    "lightning_fabric.utilities.rank_zero": renew_lightning_rank,
    "torch.distributed.nn.jit.instantiator": renew_template_directory,
    "torchmetrics.utilities.prints": renew_torchmetrics_rank,
    "wandb.sdk.artifacts.artifact": renew_artifact_directory,
    "wandb.sdk.data_types._private": renew_media_directory,
    "wandb.sdk.wandb_settings": renew_watched_process,
}


def renew_all() -> None:
    for name, renew in RENEWALS.items():
        if name in sys.modules:
            renew(sys.modules[name])
