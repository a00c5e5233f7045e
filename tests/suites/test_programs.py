"""The example programs on each `--device`. PoCL takes too long over them for the default run."""

import pytest

from bench.programs import PROGRAMS
from tests.programs import check_program


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_gives_numpys_answer_and_keeps_its_arrays_on_the_device(device, name, tmp_path):
    check_program(name, str(device), tmp_path)
