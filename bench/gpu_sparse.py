"""Races a sparse case on the GPU: matloom against every algorithm of cuSPARSE."""

import ctypes
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any

from bench.gpu import REPLAYS_A_ROUND, Entrant, Gpu, describe_tensor
from bench.gpu_sparse_workload import GpuSparseWorkload
from bench.peers import cusparse
from bench.peers.sparse_native import Job
from bench.timing import FEWEST_ROUNDS, OURS, OUTCLASSED

CUSPARSE = "cuSPARSE"
PREPARATIONS = 3  # of which the fastest counts; the first also loads kernels

# Prepares a product, and returns what launches it until the stack closes.
Prepare = Callable[[ExitStack], Callable[[], object]]


def contested(entrants: list[Entrant]) -> list[Entrant]:
    """Ours, and the peer's algorithms that more samples might yet show to be its fastest."""
    right = [each for each in entrants if not each.fault]
    best = min((each.seconds for each in right if each.peer != OURS), default=0)
    margin = OUTCLASSED[FEWEST_ROUNDS]
    return [each for each in right if each.peer == OURS or min(each.samples) <= margin * best]


class SparseRace:
    def __init__(self, gpu: Gpu) -> None:
        self.gpu, self.peer = gpu, cusparse.Cusparse(gpu.stream.cuda_stream)

    def descriptions(self) -> dict[str, str]:
        card = self.gpu.torch.cuda.get_device_name()
        return {OURS: self.gpu.matloom.description, CUSPARSE: f"{self.peer.description}, on {card}"}

    def race(self, work: GpuSparseWorkload, rounds: int) -> tuple[list[Entrant], dict[str, str]]:
        """Also returns why algorithms that should take the case did not."""
        refused = {}
        with ExitStack() as stack:
            c = work.result()
            entrants = [self.enter(OURS, self.prepare_ours(work, c), work, c, stack)]
            for call in cusparse.calls(work.case):
                try:
                    c = work.result()
                    prepare = partial(self.peer.prepare, call, work, c)
                    each = self.enter(CUSPARSE, prepare, work, c, stack)
                    entrants.append(replace(each, variant=call.name))
                except cusparse.UnsupportedError:
                    pass
                except RuntimeError as error:
                    refused[f"{CUSPARSE} ({call.name})"] = f"raised {error}"
            self.sample(entrants, work, FEWEST_ROUNDS)
            finalists = contested(entrants)
            for each in finalists:  # so that all their samples come from the same rounds
                each.samples.clear()
            self.sample(finalists, work, rounds * REPLAYS_A_ROUND)
        return entrants, refused

    def prepare_ours(self, work: GpuSparseWorkload, c: Any) -> Prepare:
        """Describing the tensors to C++ is the benchmark's work, and so comes before."""
        coo, module = work.case.form == "coo", self.gpu.matloom.module
        indices = (work.rows if coo else work.starts, work.columns)
        job = Job(
            *(describe_tensor(x, "i32") for x in indices),
            *(describe_tensor(x, work.case.types[0]) for x in (work.values, work.b, c)),
            coo=coo,
            trusted=coo,
            on_gpu=True,
            stream=self.gpu.stream.cuda_stream,
        )

        def call(function: Any) -> None:
            function(ctypes.byref(job))
            job.raise_error()

        def prepare(stack: ExitStack) -> Callable[[], None]:
            stack.callback(module.release_sparse, ctypes.byref(job))
            call(module.prepare_sparse)
            return partial(call, module.multiply_sparse)

        return prepare

    def enter(
        self, peer: str, prepare: Prepare, work: GpuSparseWorkload, c: Any, stack: ExitStack
    ) -> Entrant:
        firsts = []
        latest = stack.enter_context(ExitStack())
        for _ in range(PREPARATIONS if work.case.form == "prepared" else 1):
            latest.close()
            self.gpu.stream.synchronize()
            start = time.perf_counter()
            launch = prepare(latest)
            launch()
            self.gpu.stream.synchronize()
            firsts.append(time.perf_counter() - start)
        entrant = self.gpu.capture(peer, c, launch)
        entrant.first_seconds = min(firsts) if work.case.form == "prepared" else None
        return entrant

    def sample(self, entrants: list[Entrant], work: GpuSparseWorkload, count: int) -> None:
        for each in entrants:  # so that what is checked comes from the replays
            work.poison(each.c)
        for _ in range(count):
            for each in entrants:
                each.samples.append(self.gpu.time(each.graph.replay))
        for each in entrants:
            each.fault = work.fault(each.c)
