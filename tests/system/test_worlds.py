"""Ranks that would each form a world of one."""

import pytest
from harness import TOOLS
from harness.programs import compile_allreduce

FRAMEWORKS = ["-n", 2, "--venv", TOOLS / "frameworks"]
ACCELERATE = """
    import glob, os, time
    from accelerate import Accelerator
    print("world", Accelerator().num_processes)
    # Rank 0 serves the store, from which rank 1 may still be reading.
    os.mkdir(f"joined-{os.environ['RANK']}")
    while len(glob.glob("joined-*")) < 2:
        time.sleep(0.01)
"""
LIGHTNING = """
    import lightning, torch
    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(2, 1)
        def training_step(self, batch):
            return self.layer(batch).sum()
        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.01)
    loader = torch.utils.data.DataLoader(torch.ones(8, 2))
    lightning.Trainer(max_steps=3, barebones=True).fit(Model(), loader)
"""


def test_accelerate_on_cpus_forms_one_world(here):
    here.write("train.py", ACCELERATE)
    assert here.run(*FRAMEWORKS, "train.py").out.count("world 2") == 2


@pytest.mark.full
def test_unless_the_ranks_are_independent(here):
    here.write("train.py", ACCELERATE)
    assert here.run(*FRAMEWORKS, "--framework", "none", "train.py").out.count("world 1") == 2


@pytest.mark.full
def test_lightning_with_one_device_is_ended_with_the_remedy(here):
    here.write("train.py", LIGHTNING)
    job = here.run(*FRAMEWORKS, "train.py", status=125)
    assert 'give its Trainer devices=2, num_nodes=1 and strategy="ddp"' in job.err


def test_mpi4py_in_a_deeper_module(here):
    here.write("solver.py", "from mpi4py import MPI\nprint('world', MPI.COMM_WORLD.size)")
    here.write("train.py", "import solver")
    options = ["-n", 2, "--venv", TOOLS / "horovod"]
    assert "mpi4py has formed a world of one" in here.run(*options, "train.py", status=125).err
    assert here.run(*options, "--framework", "none", "train.py").out.count("world 1") == 2


def test_an_mpi_program_in_the_middle_of_a_script(here):
    compile_allreduce(here, "openmpi4")
    here.write("job.sh", "until [ -e finish ]; do ./allreduce; done\necho done\n")
    job = here.run("-n", 2, "sh", "job.sh", status=125)
    assert "have each started the MPI program ./allreduce" in job.err
    # One lone Open MPI program may remove the session directory that another is making.
    script = "mkdir $RANK; TMPDIR=$PWD/$RANK ./allreduce"
    here.run("-n", 2, "--framework", "none", "sh", "-c", script)
