"""Times the plans that forcing reaches on the GPU, beside the one that the planner chose."""

import ctypes
from dataclasses import replace
from typing import Any

from bench.gpu import Entrant, Gpu
from bench.gpu_workload import GpuWorkload
from bench.peers.ours import ForcedPlan
from bench.timing import FORCED, OURS, Outcome

FINALISTS = 3
# Plans with these words are tried up to so many operations. They have no matrix engine, and would
# take seconds on the largest cases.
SLOW_KERNELS = {"an element a thread": 2**28, "general kernel": 2**33}


def worth_trying(plan: ForcedPlan, operations: int, moved_bytes: float) -> bool:
    """`moved_bytes` is what memory delivers while the chosen plan runs."""
    slow = any(words in plan.text and operations > most for words, most in SLOW_KERNELS.items())
    return not slow and plan.added_workspace <= moved_bytes


def race_routes(gpu: Gpu, work: GpuWorkload, rounds: int) -> list[Outcome]:
    """Each plan has one round. The best then race anew, since the least of many times is lucky."""
    case, module = work.case, gpu.matloom.module

    def enter(plan: ForcedPlan, c: Any) -> Entrant:
        job = gpu.job(work, case, c)

        def launch() -> None:
            module.multiply_forced(ctypes.byref(job), ctypes.c_int64(plan.number))
            job.raise_error()

        return replace(gpu.capture(FORCED, c, launch), variant=plan.text)

    def try_out(plan: ForcedPlan) -> Outcome:
        try:
            entrant = enter(plan, chosen.c)
            gpu.sample(work, [entrant], 1)
        except RuntimeError as error:
            error.add_note(f"The plan was: {plan.text}")
            gpu.torch.cuda.synchronize()  # raises again unless the next plan can run
            return Outcome(FORCED, variant=plan.text, fault=f"raised {error}")
        return Outcome(FORCED, variant=plan.text, samples=entrant.samples, fault=entrant.fault)

    chosen = gpu.ours(OURS, work, case)
    moved_bytes = gpu.time(chosen.graph.replay) * gpu.copy_bandwidth
    plans = gpu.matloom.forced_plans(gpu.job(work, case, chosen.c))
    tried = {x: try_out(x) for x in plans if worth_trying(x, case.operations, moved_bytes)}
    best = sorted((x for x in tried if not tried[x].fault), key=lambda x: tried[x].seconds)
    finalists = {plan: enter(plan, work.result(case.types[2])) for plan in best[:FINALISTS]}
    gpu.sample(work, [chosen, *finalists.values()], rounds)
    return [chosen, *(tried | finalists).values()]
