"""Follows the frameworks that a rank imports, to learn which world each forms. Also pdb.

No wrapper stays on the stack while the program trains.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from rankrun_hook import Hook

hook: Hook = globals()["hook"]  # Hook.load has put it there

# These look at MPI's world only to learn whether there is one.
MPI_PROBERS: tuple[str, ...] = (
    "mpi4py",
    "h5py",
    "netCDF4",
    "lightning",
    "pytorch_lightning",
    "lightning_fabric",
)
MPI_PROBERS += ("accelerate", "deepspeed", "horovod", "jax", "transformers", "inspect", "torch")
LONGEST_STORE_WAIT, MOST_POLLING_RANKS = 30, 1024


def wrap_once(owner: object, name: str, before: str, places: slice = slice(0, 1)) -> None:
    """`before` names a function of this module, which gets the call's arguments at those places."""
    original = getattr(owner, name)

    def wrapper(*arguments: object, **keywords: object) -> Any:
        if getattr(owner, name) is wrapper:
            setattr(owner, name, original)
        hook.call(__name__, before, *arguments[places])
        try:
            return original(*arguments, **keywords)
        except BaseException as error:
            error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
            raise

    setattr(owner, name, wrapper)


def read_number(name: str) -> int:
    return int(os.environ.get(name, 1))


def has_torch_world() -> bool:
    return "rankrun_collectives" in hook.modules and hook.load("rankrun_collectives").has_peers()


def report_world_of_one(framework: str, remedy: str) -> None:
    if hook.expects_one_world and read_number("WORLD_SIZE") > 1 and not has_torch_world():
        hook.load("rankrun_reporter").send(world_of_one=framework, remedy=remedy)


def start_thread(_: object = None) -> None:
    hook.load("rankrun_reporter").start_thread()


def on_process_group(size: int = 0) -> None:
    if size > 1:
        hook.load("rankrun_reporter").exit_reports.clear()
    start_thread()
    hook.load("rankrun_collectives").turn_recorders_on()


def attach_to_torch(module: Any) -> None:
    wrap_once(module, "_new_process_group_helper", "on_process_group")


def await_store(host: str, port: int, rank: int, size: int, timeout: Any) -> None:
    """If rank 0's store does not listen yet, PyTorch would sleep for half a second or longer."""
    import socket
    import time

    began = time.monotonic()
    longest = min(LONGEST_STORE_WAIT, timeout.total_seconds() / 10)
    while rank and size <= MOST_POLLING_RANKS and (waited := time.monotonic() - began) < longest:
        try:
            socket.create_connection((host, port), timeout=1).close()
            return
        except ConnectionRefusedError:
            time.sleep(0.002 + size / 10000 + waited / 20)


def attach_to_rendezvous(module: Any) -> None:
    wrap_once(module, "_create_c10d_store", "await_store", slice(0, 5))


def attach_to_accelerate(module: Any) -> None:
    """Without a device Accelerate ignores the other ranks, unless it is told to use CPUs."""
    original = module.PartialState._prepare_backend

    def prepare_backend(state: Any, cpu: bool = False, *rest: Any, **keywords: Any) -> Any:
        result = original(state, cpu, *rest, **keywords)
        if hook.call(__name__, "should_join_on_cpus", state, result):
            result = original(state, True, *rest, **keywords)
        hook.call(__name__, "check_accelerate", result)
        return result

    module.PartialState._prepare_backend = prepare_backend


def should_join_on_cpus(state: Any, result: tuple[Any, Any]) -> bool:
    # A PartialState that the program makes itself does not read that variable.
    may_use_cpus = os.environ.get("ACCELERATE_USE_CPU", "1").lower() in ("1", "true", "yes", "on")
    is_left_open = may_use_cpus and hook.expects_one_world
    is_alone = result[1] == "NO" and read_number("WORLD_SIZE") > 1 and "LOCAL_RANK" in os.environ
    return is_left_open and is_alone and state.default_device.type == "cpu"


def check_accelerate(result: tuple[Any, Any]) -> None:
    if result[1] == "NO" and "LOCAL_RANK" in os.environ:
        report_world_of_one("Accelerate", "give each rank a device, or set ACCELERATE_USE_CPU=true")


def check_lightning(owner: Any) -> None:
    """`owner` is a Fabric, or the loop of a Trainer's fit."""
    trainer = getattr(owner, "trainer", owner)
    if trainer.world_size == 1:
        devices, hosts = read_number("LOCAL_WORLD_SIZE"), read_number("GROUP_WORLD_SIZE")
        arguments = f'devices={devices}, num_nodes={hosts} and strategy="ddp"'
        report_world_of_one("Lightning", f"give its {type(trainer).__name__} {arguments}")


def describe_fit(reference: Callable[[], Any]) -> str:
    """Runs on the hook's thread, so it reads only numbers that the bar has fetched already."""
    trainer = reference()
    if not trainer or not trainer.global_step:
        return ""
    has_total = trainer.max_steps > 0 and trainer.max_epochs in (None, -1)
    shown = dict(trainer._logger_connector._progress_bar_metrics)
    losses = (f"{name}={value}" for name, value in shown.items() if "loss" in name)
    total = f"/{trainer.max_steps}" if has_total else ""
    return ", ".join([f"step {trainer.global_step}{total}", *losses])


def on_fit(loop: Any) -> None:
    """Off a terminal, Lightning's bar with Rich prints nothing until the training is over."""
    check_lightning(loop)
    kinds = type(loop.trainer.progress_bar_callback).__mro__
    if loop.trainer.is_global_zero and any(kind.__name__ == "RichProgressBar" for kind in kinds):
        reference = sys.modules["weakref"].ref(loop.trainer)
        hook.load("rankrun_reporter").describe_figures = lambda: hook.call(
            __name__, "describe_fit", reference
        )
        start_thread()


def attach_to_trainer(module: Any) -> None:
    wrap_once(module._FitLoop, "reset", "on_fit")


def attach_to_fabric(module: Any) -> None:
    wrap_once(module.Fabric, "_validate_setup", "check_lightning")


def on_mpi_world_used(module: Any, user: str) -> None:
    if user.partition(".")[0] in MPI_PROBERS:
        return
    module.__class__ = type(sys)
    if not module.Is_initialized() or module.Is_finalized() or module.COMM_WORLD.size > 1:
        return

    def report() -> None:
        report_world_of_one("mpi4py", "add --mpi")

    # With PyTorch, the program may go on to form its world from torchrun's variables.
    if "torch" in sys.modules:
        hook.load("rankrun_reporter").exit_reports.append(report)
    else:
        report()


def attach_to_mpi(module: Any) -> None:
    class WatchedModule(type(sys)):  # type: ignore[misc]
        def __getattribute__(self, name: str) -> Any:
            if name == "COMM_WORLD":
                user = sys._getframe(1).f_globals.get("__name__", "")
                hook.call(__name__, "on_mpi_world_used", self, user)
            return type(sys).__getattribute__(self, name)

    start_thread()
    if hook.expects_mpi_world:
        module.__class__ = WatchedModule


def on_training_begun(state: Any) -> None:
    """The Trainer's bar has no title, and by default its first loss comes at step 500."""
    hook.load("rankrun_reporter").send(training_bar=state.max_steps)


def attach_to_transformers(module: Any) -> None:
    wrap_once(module.ProgressCallback, "on_train_begin", "on_training_begun", slice(2, 3))


def attach_to_pdb(module: Any) -> None:
    """Every way into pdb leads here, that of torch.distributed.breakpoint too."""
    original = module.Pdb.interaction

    def interaction(debugger: Any, frame: Any, *rest: Any, **keywords: Any) -> Any:
        disconnect = hook.call("rankrun_debugger", "connect", debugger, frame)
        try:
            return original(debugger, frame, *rest, **keywords)
        finally:
            if disconnect:
                disconnect()

    module.Pdb.interaction = interaction


ATTACHERS: dict[str, Callable[[Any], None]] = {
    "torch.distributed.distributed_c10d": attach_to_torch,
    "torch.distributed.rendezvous": attach_to_rendezvous,
    "accelerate.state": attach_to_accelerate,
    "lightning.pytorch.loops.fit_loop": attach_to_trainer,
    "pytorch_lightning.loops.fit_loop": attach_to_trainer,
    "lightning.fabric.fabric": attach_to_fabric,
    "lightning_fabric.fabric": attach_to_fabric,
    "mpi4py.MPI": attach_to_mpi,
    "transformers.trainer_callback": attach_to_transformers,
    "pdb": attach_to_pdb,
    "jax._src.distributed": start_thread,
    "tensorflow.python.eager.context": start_thread,
}


def attach(name: str) -> None:
    ATTACHERS.pop(name)(sys.modules[name])


def attach_to_imported() -> None:
    for name in [name for name in ATTACHERS if name in sys.modules]:
        hook.call(__name__, "attach", name)


def find_spec(name: str, path: Any, target: Any) -> Any:
    """Finds the module as Python would, and arranges to attach to it once it has run."""
    if name not in ATTACHERS:
        return None
    later = sys.meta_path[sys.meta_path.index(hook) + 1 :]
    spec = next(filter(None, (each.find_spec(name, path, target) for each in later)), None)
    if spec is None or getattr(spec.loader, "name", None) != name:  # not a loader of its own
        return None
    loader: Any = spec.loader

    def exec_module(module: object) -> None:
        del loader.exec_module
        try:
            loader.exec_module(module)
        except BaseException as error:
            error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
            raise
        hook.call(__name__, "attach", name)

    loader.exec_module = exec_module
    return spec
