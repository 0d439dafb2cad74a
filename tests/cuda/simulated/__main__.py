"""Runs a script or a module on the simulated card, from the project's root.

python -m tests.cuda.simulated script.py [arguments]
python -m tests.cuda.simulated -m gpuclust doctor
"""

import runpy
import sys

from tests.cuda.simulated.card import simulated_card
from tests.cuda.simulated.hooks import set_environment

set_environment()
with simulated_card().plugged_in():
    if sys.argv[1] == "-m":
        del sys.argv[:2]
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
    else:
        del sys.argv[0]
        runpy.run_path(sys.argv[0], run_name="__main__")
