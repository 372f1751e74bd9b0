"""Both engines give the same values, captures and exceptions for programs made at random.

Set GRAFT_TEST_PROGRAMS to try more of them.
"""

import os

import pytest
from both_engines import agree, handed_back, module_of
from generated_programs import program_source

COUNT = int(os.environ.get("GRAFT_TEST_PROGRAMS", "16"))


@pytest.mark.parametrize("first", range(0, COUNT, 8))
def test_engines_agree(first):
    calls = native = 0
    for seed in range(first, first + 8):
        source = program_source(seed)
        print(f"# seed {seed}\n{source}")
        module = module_of(source)
        result = agree(module.Program, debug=module.Config, max_supersteps=4, seed=seed)
        made = sum(superstep.active for superstep in result.trace.supersteps)
        calls, native = calls + made, native + made - handed_back(result)
    assert native > calls / 2, "Agreement says little if Python made most calls in both runs."
