import pytest

from tests.runs import free_port, start


@pytest.fixture
def slurm():
    """The variables of the first of two tasks that srun starts under salloc."""
    task = {"NTASKS": 2, "NTASKS_PER_NODE": 2, "NODEID": 0, "PROCID": 0, "LOCALID": 0}
    job = {"STEP_ID": 0, "JOB_ID": 1, "JOB_NAME": "interactive", "PTY_PORT": 1}
    meeting = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())}
    return meeting | {f"SLURM_{name}": str(value) for name, value in (task | job).items()}


@pytest.fixture
def srun(slurm):
    """Starts both tasks, and kills any that a failed test leaves waiting."""
    tasks = []

    def start_tasks(*arguments, **options):
        for rank in range(2):
            own = slurm | {"SLURM_PROCID": rank, "SLURM_LOCALID": rank}
            tasks.append(start(*arguments, environment=own, start_new_session=True, **options))
        return tasks

    yield start_tasks
    for task in tasks:
        task.kill()
