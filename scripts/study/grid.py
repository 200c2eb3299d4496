"""Which runs make up the study, and which of them this machine can make."""

import re
import shutil
import subprocess
from argparse import Namespace
from dataclasses import dataclass, field
from pathlib import Path

TRAIN, EPOCHS = 60000, 100
BACKENDS = {"main-omp-cpu": ["loops", "tuned"], "main": ["loops", "tuned"], "main-cudnn": ["cudnn"]}
OWN_BACKENDS = ["loops", "tuned", "cudnn"]
TARGETS = {"main-omp-cpu": "omp-cpu", "main": "all", "main-cudnn": "cudnn"}
QUICK_STEPS = 4
LADDER_ROUNDS = 3

# (title, back end, mapping, fusion). The last stands beside the climb: mapping costs most round fast kernels.
LADDER = [
    ("plain loops, mapped at every kernel", "loops", "per-kernel", "off"),
    ("+ resident data", "loops", "resident", "off"),
    ("+ tuned kernels", "tuned", "resident", "off"),
    ("+ fusion", "tuned", "resident", "on"),
    ("all but resident data", "tuned", "per-kernel", "on"),
]


@dataclass
class Program:
    path: Path
    info: str  # What its `info` prints.

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def on_gpu(self) -> bool:
        return self.name != "main-omp-cpu"

    def says(self, key: str) -> list[str]:
        return re.findall(rf"(?m)^{key}: +(.*)$", self.info)

    @property
    def gpus(self) -> list[str]:
        return [device for device in self.says("device") if device.startswith("GPU")]

    @property
    def backends(self) -> list[str]:
        """Its own, and any variants that were built in."""
        named = re.findall(r"[\w.-]+", re.sub(r"\(.*?\)", "", " ".join(self.says(" +back ends"))))
        return list(dict.fromkeys([*BACKENDS[self.name], *(name for name in named if name not in OWN_BACKENDS)]))

    def is_slow_on(self, backend: str) -> bool:
        """On a CPU, plain loops are, and so may a variant be."""
        return not self.on_gpu and backend != "tuned"

    @property
    def sockets(self) -> int:
        found = re.search(r"(\d+) sockets", self.info)
        return int(found[1]) if found else 1


@dataclass
class Job:
    """One command. The kinds "grid" and "curve" are the experiment; "layers" and "ladder" are `bench`."""

    kind: str
    name: str
    program: Program
    backend: str
    arguments: list[object]
    images: int  # That it will train on, for the estimate.
    facts: dict[str, object] = field(default_factory=dict)
    launcher: list[str] = field(default_factory=list)

    @property
    def is_bench(self) -> bool:
        return self.arguments[0] == "bench"

    @property
    def series(self) -> str:
        return series_name(self.program, self.backend) + (", a rank a socket" if self.launcher else "")


def series_name(program: Program, backend: str) -> str:
    return f"{'GPU' if program.on_gpu else 'CPU'} {backend.split()[0]}"


def find_programs(options: Namespace, root: Path, absent: list[str]) -> list[Program]:
    """Builds them, unless --bin names a folder of them. What can't run goes to `absent`, with the reason."""
    programs = []
    for name in options.programs:
        path = (options.bin or root).resolve() / name
        if not options.bin and name != "main-omp-cpu" and not sees_a_card():
            absent.append(f"{name}: nvidia-smi lists no GPU")
            continue
        if not options.bin:
            print(f"building {name}", flush=True)
            command = ["make", "-s", "-C", str(root), f"-j{options.jobs}", TARGETS[name]]
            built = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, check=False)
            if built.returncode != 0:
                absent.append(f"{name}: it did not build: {last_line(built.stderr)}")
                continue
        if not path.exists():
            absent.append(f"{name}: it is not in the folder of --bin")
            continue
        asked = subprocess.run([path, "info"], capture_output=True, text=True, errors="replace", check=False)
        program = Program(path, asked.stdout)
        if asked.returncode != 0:
            absent.append(f"{name}: {last_line(asked.stderr)}")
        elif program.on_gpu and not program.gpus:
            absent.append(f"{name}: {' '.join(program.says('no GPU'))}")
        else:
            programs.append(program)
    return programs


def last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2] or "it gave no reason"


def sees_a_card() -> bool:
    if not shutil.which("nvidia-smi"):
        return False
    return "GPU " in subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True, check=False).stdout


def scaled(count: int, options: Namespace) -> int:
    """A number of samples that suits the paper's 60,000, for as many as the study has."""
    return max(count * int(options.images) // TRAIN, 4)


def experiment(program: Program, backend: str, batches: int, devices: int, options: Namespace) -> Job:
    """A quick run makes a few steps of the paper's batch size, or of a hundredth of it for loops on a CPU."""
    size, quick = options.images // batches, options.quick
    if quick and program.is_slow_on(backend):
        size = max(size // 100, devices)
    steps = min(QUICK_STEPS, batches) if quick and not program.on_gpu else batches
    numbers = [steps * size, 10, steps, 1] if quick else [options.images, scaled(10000, options), batches, EPOCHS]
    arguments: list[object] = [*numbers, devices, "--backend", backend]
    if not quick and devices == 1:
        arguments += ["--test-every", 1]
    name = f"{program.name}-{backend}-{batches}-batches-{devices}-devices"
    facts: dict[str, object] = {"paper_batches": batches, "devices": devices}
    return Job("grid", name, program, backend, arguments, numbers[0] * numbers[3], facts)


def rank_a_socket(program: Program, options: Namespace, absent: list[str]) -> list[Job]:
    """The other way to put a second socket to work, beside a replica on each."""
    if program.on_gpu or program.sockets < 2 or "tuned" not in options.backends:
        return []
    if program.says("MPI") != ["on"] or not shutil.which("mpirun"):
        lack = "mpirun is not installed" if program.says("MPI") == ["on"] else "the program was built without MPI"
        absent.append(f"{program.name}, a rank on each of {program.sockets} sockets: {lack}")
        return []
    jobs = [experiment(program, "tuned", batches, 1, options) for batches in options.batches]
    for job in jobs:
        job.name += "-a-rank-a-socket"
        job.launcher = ["mpirun", "-np", str(program.sockets), "--map-by", "socket", "--bind-to", "socket"]
    return jobs


def benches(program: Program, backends: list[str], options: Namespace) -> list[Job]:
    slow, quick = any(map(program.is_slow_on, backends)), options.quick
    batch, steps = ((250, 2) if quick else (1000, 3)) if slow else (1000, 20 if program.on_gpu else 5)
    batch = scaled(batch, options)
    arguments: list[object] = ["bench", "--backend", ",".join(backends), "--fuse", "off"]
    arguments += ["--batch", batch, "--steps", steps]
    jobs = [Job("layers", f"{program.name}-layers", program, backends[0], arguments, batch * (steps + 1))]
    batch = scaled(100 if quick and not program.on_gpu else 1000, options)
    for turn in range(LADDER_ROUNDS):
        for rung, (title, backend, mapping, fuse) in enumerate(LADDER):
            steps = 1 if slow and backend == "loops" else 10
            arguments = ["bench", "--backend", backend, "--map", mapping, "--fuse", fuse]
            arguments += ["--timers", "off", "--batch", batch, "--steps", steps]
            name = f"{program.name}-ladder-{rung}-round-{turn}"
            if backend in backends:
                jobs.append(Job("ladder", name, program, backend, arguments, batch * (steps + 1), {"rung": title}))
    return jobs


def plan(programs: list[Program], options: Namespace, absent: list[str]) -> list[Job]:
    jobs = []
    known = {*OWN_BACKENDS, *(backend for program in programs for backend in program.backends)}
    if programs and (unknown := set(options.backends) - known):
        raise RuntimeError(f"no program has the back end {min(unknown)}; set VARIANTS to the file that defines it")
    for program in programs:
        backends = [backend for backend in program.backends if backend in options.backends]
        if not backends:
            continue
        jobs += benches(program, backends, options)
        for devices in options.devices:
            if program.on_gpu and devices > len(program.gpus):
                absent.append(f"{program.name} on {devices} devices: this machine has {len(program.gpus)}")
                continue
            for batches in options.batches:
                jobs += [experiment(program, backend, batches, devices, options) for backend in backends]
        jobs += rank_a_socket(program, options, absent)
        for backend in backends:
            if options.quick and not program.is_slow_on(backend):
                train = 20 * scaled(150, options)
                arguments = [train, scaled(1000, options), 20, 12, 1, "--backend", backend, "--test-every", 1]
                jobs.append(Job("curve", f"{program.name}-{backend}-curve", program, backend, arguments, 12 * train))
    return jobs
