"""What runs in a family's own process: loading its peers and measuring its cases."""

import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from bench import peers, timing
from bench.contraction_workload import ContractionWorkload
from bench.families import Case, Family
from bench.gpu import Gpu
from bench.gpu_eager import EagerRace
from bench.gpu_layers import race_layer
from bench.gpu_routes import race_routes
from bench.gpu_sparse import SparseRace
from bench.gpu_sparse_workload import GpuSparseWorkload
from bench.layer_workload import GroupedWorkload, QuantisedWorkload
from bench.native import Libraries
from bench.peers import sparse_results, sycl
from bench.peers.peer import Peer
from bench.results_workload import ResultsWorkload
from bench.sparse_workload import SparseWorkload
from bench.timing import FORCED, OURS, Contender, Outcome
from bench.workload import CENSUS_SIDE, Workload, aligned, reserve

Record = dict[str, Any]


@dataclass
class Worker:
    libraries: Libraries
    announce: Callable[[str], None]  # told which peer is about to run, in case it crashes
    loaded: list[tuple[str, Peer]] = field(default_factory=list)
    gpu: Gpu | None = None
    sparse_race: SparseRace | None = None
    eager_race: EagerRace | None = None
    work: Workload | None = None
    family: Family = field(init=False)

    def load(self, family: Family, banned: set[str]) -> Record:
        """Returns descriptions of the peers that loaded, and reasons for those that did not."""
        self.family = family
        self.announce(OURS)
        if self.family.interface == "cuda":
            try:
                self.gpu = self.gpu or Gpu(self.libraries)
                self.sparse_race = SparseRace(self.gpu) if family.sparse else None
                self.eager_race = EagerRace(self.gpu) if family.eager else None
            except (ImportError, OSError) as error:
                return {"skipped": str(error)}
            race = self.sparse_race or self.eager_race
            return {
                "peers": race.descriptions() if race else self.gpu.descriptions(family),
                "copy_bandwidth": self.gpu.copy_bandwidth,
            }
        try:
            self.loaded.append((OURS, peers.matloom_loader(self.family)(self.libraries)))
        except ImportError as error:
            if error.name in ("torch", "dpctl", "dpnp"):
                return {"skipped": str(error)}
            raise SystemExit(f"{error}; configure the build with -DMATLOOM_PYTHON=ON") from None
        except LookupError as error:  # of a SYCL device
            return {"skipped": str(error)}
        absent = {}
        for name, loader in peers.loaders(self.family):
            if name in self.family.peers - banned:
                self.announce(name)
                try:
                    self.loaded.append((name, loader(self.libraries)))
                except Exception as error:  # however another library fails, the run goes on
                    absent[name] = str(error)
        found: dict[str, list[str]] = {}
        for name, peer in self.loaded:
            if not name.startswith(f"{OURS} "):
                found.setdefault(name, []).append(peer.description)
        return {
            "peers": {name: " and ".join(each) for name, each in found.items()},
            "absent": absent,
        }

    def measure(self, case: Case, threads: int, rounds: int) -> Record:
        if self.gpu and case.is_sparse_result:
            arrays = ResultsWorkload(case)
            both = sparse_results.gpu_contenders(self.gpu, arrays)
            timing.race(
                both,
                self.family.groups(case),
                rounds,
                self.announce,
                replace(timing.THOROUGH, threaded=False),
            )
            return _record(both, {}) | {"entries": arrays.case.entries}
        if self.sparse_race:
            work = GpuSparseWorkload(self.sparse_race.gpu.torch, case)
            return _record(*self.sparse_race.race(work, rounds)) | {"entries": work.case.entries}
        if self.gpu:
            return self._on_gpu(self.gpu, case, rounds)
        if self.work is None or self.work.case != case:
            self.announce(OURS)  # no peer is to blame for a file that cannot be read
            self.work = self._workload(case)
        groups = self.family.groups(case)
        contenders: list[Contender] = []
        refused = {}
        for name, peer in self.loaded:
            if name == OURS or any(name in group for group in groups):
                self.announce(name)
                try:
                    contenders += peer.contenders(self.work, threads)
                except (RuntimeError, TypeError, ValueError) as error:
                    refused[name] = f"raised {error}"
        if not case.matrix:
            pace = timing.CENSUS if self.family.drawn else timing.THOROUGH
            timing.race(contenders, groups, rounds, self.announce, pace)
            return _record(contenders, refused)
        for contender in contenders:
            contender.starts_warm = self.work.case.large
        timing.race(
            contenders, groups, rounds, self.announce, replace(timing.BRISK, threaded=threads > 1)
        )
        return _record(contenders, refused) | {"entries": self.work.case.entries}

    def _workload(self, case: Case) -> Workload:
        if case.is_sparse_result:
            return ResultsWorkload(case)
        if case.matrix:
            return SparseWorkload(case)
        if case.subscripts:
            return ContractionWorkload(case)
        if case.bits:
            return QuantisedWorkload(case)
        if case.form == "grouped":
            return GroupedWorkload(case)
        if not self.family.drawn:
            return Workload(case, sycl.shared if self.family.interface == "sycl" else aligned)
        if self.work is None or self.work.case.types != case.types:
            reserve([each for each in self.family.cases if each.types == case.types])
        return Workload(case, side=CENSUS_SIDE)

    def _on_gpu(self, gpu: Gpu, case: Case, rounds: int) -> Record:
        outcomes: Sequence[Outcome]
        try:
            if self.eager_race:
                outcomes = self.eager_race.race(self.family, case, rounds)
            elif case.is_layer or case.subscripts:
                outcomes = race_layer(gpu, case, rounds)
            elif FORCED in self.family.peers:
                outcomes = race_routes(gpu, gpu.workload(self.family, case), rounds)
            else:
                outcomes = gpu.race(self.family, case, rounds)
        except RuntimeError as error:
            gpu.torch.cuda.synchronize()  # raises again unless the next case can run
            return _record([], {OURS: f"the case raised {error}"})
        return _record(outcomes, {}) | {"multiprocessors": gpu.multiprocessors}


def _rounded(value: float) -> float:
    return float(f"{value:.4g}")


def _record(contenders: Sequence[Outcome], refused: dict[str, str]) -> Record:
    times = {}
    for each in contenders:
        if not each.fault:
            times[each.label] = entry = {"peer": each.peer, "seconds": _rounded(each.seconds)}
            entry["samples"] = [_rounded(sample) for sample in each.samples]
            if each.busy_cpus:
                entry["busy_cpus"] = round(statistics.median(each.busy_cpus), 1)
            if each.first_seconds:
                entry["first_seconds"] = _rounded(each.first_seconds)
            if each.error is not None:
                entry["error"] = _rounded(each.error)
            if each.kernel:
                entry["kernel"] = each.kernel
    faults = {each.label: each.fault for each in contenders if each.fault}
    return {"times": times, "faults": refused | faults}
