"""Draw the README's picture from two runs like those of the `paper` study.

cig-robot train --explore-only --threads 1 --bonus epsilon-greedy --out runs/without
cig-robot train --explore-only --threads 1 --out runs/with
python docs/images/draw_coverage.py runs/without runs/with
"""

import sys
from pathlib import Path

import numpy as np
from matplotlib.colors import LogNorm

import cig_envs
from cig_robot import Run
from cig_robot.study import drawing
from cig_robot.study.maps import read_map

runs = dict(zip(("Without CIG", "With CIG"), map(Run, sys.argv[1:]), strict=True))
scene = cig_envs.make_core("RoboManip-v2")
scene.reset(seed=runs["With CIG"].settings.seed)

with drawing.picture(Path(__file__).with_name("coverage.png")) as figure:
    ((photo, *maps),) = drawing.panels(figure, 3, height=2.9)
    photo.imshow(scene.render())
    photo.set_title("RoboManip-v2")
    for axes, (name, run) in zip(maps, runs.items(), strict=True):
        visits, reachable = read_map(run)
        axes.imshow(np.where(reachable, 0.93, 1), cmap="gray", vmin=0, vmax=1, origin="lower")
        axes.imshow(np.ma.masked_equal(visits, 0), norm=LogNorm(1, 1e5), origin="lower")
        axes.set_title(f"{name}: where the cubes have been")
    for axes in (photo, *maps):
        axes.axis("off")
