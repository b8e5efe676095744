"""Runs a script twice in one process, as a notebook would, and prints the seconds of the second run.

Usage: again.py SCRIPT ARGUMENTS...
"""

import runpy
import sys
import time

del sys.argv[0]
runpy.run_path(sys.argv[0])
started = time.perf_counter()
runpy.run_path(sys.argv[0])
print(time.perf_counter() - started)
