"""Each CUDA kernel's registers, shared memory and occupancy, from the compiler. It needs no GPU.

Run from the checkout: python -m bench.kernels
"""

from dataclasses import dataclass

from gpuforest.backend.cuda.kernels import WARP
from gpuforest.backend.cuda.source import joined_source, parse_signatures
from tests.harness import nvrtc


@dataclass(frozen=True)
class Multiprocessor:
    threads: int
    blocks: int
    shared_bytes: int
    reserved_bytes: int
    """Shared memory that the system takes for each block."""
    shared_unit: int


# As in libcu++'s cuda::arch_traits. All have 65,536 registers in four banks, given to a warp 256 at a time.
LIMITS = {
    75: Multiprocessor(1024, 16, 64 << 10, 0, 256),
    80: Multiprocessor(2048, 32, 164 << 10, 1024, 128),
    90: Multiprocessor(2048, 32, 228 << 10, 1024, 128),
    120: Multiprocessor(1536, 24, 100 << 10, 1024, 128),
}


def round_up(value: int, unit: int) -> int:
    return value + -value % unit


def occupancy(threads: int, usage: nvrtc.Usage, limits: Multiprocessor) -> float:
    """The share of a multiprocessor's threads that the kernel can keep resident."""
    warps_by_registers = 4 * (16384 // round_up(usage.registers * WARP, 256))
    shared_bytes = round_up(max(usage.shared_bytes + limits.reserved_bytes, 1), limits.shared_unit)
    blocks = min(
        limits.blocks,
        limits.threads // threads,
        warps_by_registers * WARP // threads,
        limits.shared_bytes // shared_bytes,
    )
    return blocks * threads / limits.threads


def main() -> None:
    source = joined_source()
    usages = {architecture: nvrtc.compile_for(source, architecture).usage for architecture in LIMITS}
    print(f"NVRTC {nvrtc.version()}. Under each architecture: registers a thread, and theoretical occupancy.\n")
    rows = [["Kernel", "Threads", "Shared bytes", "Spilled bytes", *(f"sm_{number}" for number in LIMITS)]]
    rows.append(["---"] + ["---:"] * (len(rows[0]) - 1))
    for name, signature in parse_signatures(source).items():
        each = {architecture: usage[name] for architecture, usage in usages.items()}
        shared = max(usage.shared_bytes for usage in each.values())
        spilled = max(usage.spill_bytes for usage in each.values())
        row = [f"`{name}`", str(signature.threads), f"{shared:,}", str(spilled)]
        for architecture, usage in each.items():
            row.append(f"{usage.registers}, {occupancy(signature.threads, usage, LIMITS[architecture]):.0%}")
        rows.append(row)
    for row in rows:
        print(f"| {' | '.join(row)} |")


if __name__ == "__main__":
    main()
