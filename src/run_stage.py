"""Run one pipeline stage: `python src/run_stage.py STAGE`.

Python puts this folder first on its path. So an experiment runs its own copy of `src/ststorm`,
and not whichever one is installed.
"""

from ststorm.stages.runner import main

if __name__ == "__main__":
    main()
