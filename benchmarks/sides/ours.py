"""jgcn, through the code that a sweep runs, timed once every worker has compiled and started."""

import json
import sys
import time

from benchmarks.export import load
from benchmarks.sides import job as protocol
from benchmarks.sides.job import Job
from jgcn.results.run import Run
from jgcn.sweep.execution import Execution
from jgcn.sweep.grid import Grid
from jgcn.sweep.runner import Runner


def runs_of(job: Job) -> list[Run]:
    settings = job.switches | {"width": job.width, "dropout": job.dropout}
    settings |= {"learning_rate": protocol.LEARNING_RATE, "epochs": job.warm_up + job.epochs}
    model = f"{job.model}:heads={settings.pop('heads')}" if job.heads else job.model
    return Grid([model + job.options], [job.depth], settings, range(job.seeds)).runs(warn=False)


def measure(job: Job) -> None:
    runs = runs_of(job)
    sweep = Runner(load(job.dataset), Execution(job.batching, job.implementation)).plan(runs)
    marks: list[tuple[float, float]] = []
    protocol.wait_for_start()
    results = sweep.run(lambda share, *_: marks.append((time.perf_counter(), share)))
    (start, before), (end, _) = marks[0], marks[-1]
    seconds = (end - start) / max((1 - before) * job.seeds * (job.warm_up + job.epochs), 1)
    protocol.report(seconds, next(iter(results.records.values()))["result"]["final_train_loss"])


if __name__ == "__main__":
    for fields in json.loads(sys.argv[1]):
        measure(Job(**fields))
