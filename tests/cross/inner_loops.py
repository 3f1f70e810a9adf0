"""Reads the products' inner loops from the disassembly of a build for Arm or RISC-V.

Usage: inner_loops.py OBJDUMP MCA ARCHITECTURE OBJECT...

Fails if the loop of any tile touches the stack, or if too few instructions of a product's largest
tile are multiply-adds. Prints a table, with llvm-mca's estimate for cores that it models.
"""

import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

ARM, RISC_V = 0.6, 0.4  # the least share of multiply-adds


@dataclass(frozen=True)
class Product:
    name: str
    level: str
    source: str
    function: str  # a pattern that all its tiles match
    instruction: str  # a pattern for the whole mnemonic
    values: int  # multiplied by one instruction
    share: float


def products(level: str, lanes: int, fma: str, share: float) -> list[Product]:
    """Those that every vector width has."""
    halves = r"::MultiplyAdd>::tile<" if share == RISC_V else r"HalfMultiplyAdd>::tile<"
    return [
        Product("f64", level, "dense_kernels", r"<double>::tiles<.*true>", fma, lanes // 2, share),
        Product("f32", level, "dense_kernels", r"<float>::tiles<.*true>", fma, lanes, share),
        Product("f32 blocks", level, "f32", r"::MultiplyAdd>::tile<", fma, lanes, share),
        Product("bf16 weights", level, "f32", r"WideningMultiplyAdd>::tile<", fma, lanes, share),
        # RVV widens a block first, and then runs the f32 tiles.
        Product("fp16 weights", level, "f32", halves, fma, lanes, share),
    ]


def integers(level: str, source: str, instruction: str, values: int, share: float) -> list[Product]:
    return [
        Product("int8", level, "int8", r">::tile<", instruction, values, share),
        Product("INT4", level, source, r"<4>, \d>::tile<", instruction, values, share),
        Product("INT8 by group", level, source, r"<8>, \d>::tile<", instruction, values, share),
    ]


def squares(level: str, source: str, instruction: str, values: int, share: float) -> list[Product]:
    int8 = r"SquareTiles<[^,]*(DType\)6>|Vmadot),.*::tile<"
    return [
        Product("int8", level, source, int8, instruction, values, share),
        Product("INT4", level, source, r", 4, \d>::tile<", instruction, values, share),
        Product("INT8 by group", level, source, r", 8, \d>::tile<", instruction, values, share),
    ]


PRODUCTS = {
    "aarch64": [
        *products("portable", 4, "fmla", ARM),
        *integers("portable", "quantized_neon", "smlal2?", 4, ARM),
        *integers("neon_dot", "quantized_neon", "sdot", 16, ARM),
        *squares("neon_i8mm", "i8mm", "smmla", 32, ARM),
        Product("bf16", "neon_i8mm", "i8mm", r"DType\)1>,.*::tile<", "bfmmla", 16, ARM),
        Product("bf16, few rows", "neon_i8mm", "i8mm", r"DotPairs>::tile<", "bfdot", 8, ARM),
        *products("sve256", 8, "fmla", ARM),
    ],
    "riscv64": [
        *products("rvv128", 4, r"vfm(acc|add)\.v[fv]", RISC_V),
        *integers("rvv128", "quantized_rvv", r"vm(acc|add)\.vx", 4, RISC_V),
        *products("rvv256", 8, r"vfm(acc|add)\.v[fv]", RISC_V),
        *integers("rvv256", "quantized_rvv", r"vm(acc|add)\.vx", 8, RISC_V),
        *squares("ime", "ime", "smt.vmadot", 128, RISC_V),
    ],
}

# llvm-mca has no timings for vmadot.
CORES = {
    "portable": "neoverse-n1",
    "neon_dot": "neoverse-n1",
    "neon_i8mm": "neoverse-v1",
    "sve256": "neoverse-v1",
    "rvv128": "sifive-p670",
    "rvv256": "spacemit-x60",
}

Listing = list[tuple[int, str]]  # addresses and instructions


def functions(objdump: str, path: Path, architecture: str) -> dict[str, Listing]:
    features = "+v,+zicbop,+xsmtvdot" if architecture == "riscv64" else "+all"
    command = [objdump, "-dC", "--no-show-raw-insn", f"--mattr={features}", str(path)]
    found: dict[str, Listing] = {}
    listing: Listing = []
    for line in subprocess.check_output(command, text=True).splitlines():
        if head := re.fullmatch(r"[0-9a-f]+ <(?!\.L)(.*)>:", line):
            listing = found[head[1]] = []
        elif row := re.fullmatch(r"\s*([0-9a-f]+):\s+(.*?)\s*(<.*|//.*)?", line):
            listing.append((int(row[1], 16), row[2].replace("\t", " ")))
    return found


def branch_target(instruction: str) -> int | None:
    jump = re.fullmatch(r"(b|b\.\w+|[ct]bn?z|b(eq|ne|[lg][te])[uz]?|j) .*?0x(\w+)", instruction)
    return int(jump[3], 16) if jump else None


def loops(listing: Listing, instruction: str) -> list[list[str]]:
    """The innermost loops that have multiply-adds."""
    spans = [
        (target, address)
        for address, text in listing
        if (target := branch_target(text)) is not None and target <= address
    ]
    bodies = [
        [text for address, text in listing if first <= address <= last] for first, last in spans
    ]
    straight = [body for body in bodies if all(branch_target(x) is None for x in body[:-1])]
    return [body for body in straight if count(body, instruction)]


def count(body: list[str], instruction: str) -> int:
    return sum(bool(re.fullmatch(instruction, text.split()[0])) for text in body)


def spills(body: list[str], listing: Listing) -> list[str]:
    """A product's loop has nothing to store, and nothing of its own on the stack."""
    # A function with a frame pointer restores sp from it.
    frame = [m[1] for _, text in listing if (m := re.match(r"\w+ sp, (x29|s0)", text))]
    stack = "|".join(["sp", *frame])
    return [
        text for text in body if re.search(rf"^(st|s[dw] |fs[dw] |vs\dr|vse\d)|\b({stack})\b", text)
    ]


def cycles(mca: str, architecture: str, core: str, body: list[str], product: Product) -> float:
    bits = 64 if product.name == "f64" else 32
    # The loop's vtype is set before it.
    vtype = f"# LLVM-MCA-RISCV-LMUL M1\n# LLVM-MCA-RISCV-SEW E{bits}\n"
    timed = [text for text in body[:-1] if not text.startswith("prefetch.")]
    source = (vtype if architecture == "riscv64" else "") + "\n".join(timed)
    command = [mca, f"-mtriple={architecture}", f"-mcpu={core}", "-iterations=200"]
    report = subprocess.check_output(command, input=source, text=True)
    return int(re.findall(r"Total Cycles:\s+(\d+)", report)[0]) / 200


def main(objdump: str, mca: str, architecture: str, objects: list[Path]) -> int:
    faults = []
    print("| level | product | multiply-adds of instructions | products a cycle, estimated |")
    print("|---|---|---|---|")
    for product in PRODUCTS[architecture]:
        level = product.level.replace("_", "-")
        (path,) = (
            path
            for path in objects
            if f"_{product.level}.dir" in str(path) and path.name == f"{product.source}.cpp.o"
        )
        bodies = []
        for name, listing in functions(objdump, path, architecture).items():
            for body in loops(listing, product.instruction) * bool(
                re.search(product.function, name)
            ):
                bodies.append(body)
                faults += [f"{level}: {name} spills: {text}" for text in spills(body, listing)[:1]]
        if not bodies:
            faults.append(f"{level}: found no loop of {product.name}")
            continue
        # Of the largest tile's variants, the one with the most other work.
        body = max(bodies, key=lambda body: (count(body, product.instruction), len(body)))
        useful = count(body, product.instruction)
        if useful < product.share * len(body):
            faults.append(f"{level}: {product.name} has under {product.share:.0%} multiply-adds")
        estimate = ""
        if core := CORES.get(product.level):
            rate = useful * product.values / cycles(mca, architecture, core, body, product)
            estimate = f"{rate:.1f} on {core}"
        share = f"{useful} of {len(body)}, {useful / len(body):.0%}"
        print(f"| {level} | {product.name} | {share} | {estimate} |")
    print(*faults, sep="\n")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], sys.argv[2], sys.argv[3], [Path(path) for path in sys.argv[4:]]))
