"""Builds the entry points in test/fuzz with libFuzzer and the sanitizers, and runs them."""

from __future__ import annotations

from collections.abc import Sequence

from ..harness import system
from ..harness.build import build_extension, header_flags
from ..harness.installation import Installation
from ..harness.suites import Tally
from ..harness.system import ROOT, HarnessError

FUZZED_SOURCES = {
    "hints": ["src/hints/scanner.c", "src/hints/parser.c"],
    "hll": ["src/sketch/hll.c"],
    "pieces": ["src/stats/format.c"],
}
_FLAGS = ["-g", "-O1", "-fsanitize=fuzzer,address,undefined", "-fno-sanitize-recover=all"]


def run_fuzzers(installation: Installation, names: Sequence[str], seconds: float) -> Tally:
    system.require_program("clang", ["clang", "libclang-rt-dev"])
    build_extension(installation)  # For its stand-in headers.
    headers = ["-Isrc", *header_flags(installation)]
    tally = Tally()
    for name in names or FUZZED_SOURCES:
        if name not in FUZZED_SOURCES:
            raise HarnessError(f"there is no fuzzer {name}")
        corpus = ROOT / "build/fuzz" / name
        corpus.mkdir(parents=True, exist_ok=True)
        program = corpus.with_name(f"fuzz_{name}")
        sources = [f"test/fuzz/fuzz_{name}.c", *FUZZED_SOURCES[name]]
        system.run(["clang", *_FLAGS, *headers, *sources, "-lm", "-o", program], cwd=ROOT)
        options = [f"-max_total_time={max(int(seconds), 1)}", f"-artifact_prefix={corpus}-"]
        options += [f"-dict={words}" for words in ROOT.glob(f"test/fuzz/{name}.dict")]
        try:
            print(system.run([program, *options, corpus]).splitlines()[-1])
        except HarnessError as error:
            print(error)
            tally.record(f"fuzz/{name}", passed=False)
        else:
            tally.record(f"fuzz/{name}", passed=True)
    return tally
