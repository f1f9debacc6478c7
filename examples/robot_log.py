"""Writes robot_log.csv: a simulated run of robot.pl along a figure of eight."""

import csv
import math

import numpy as np

BEACONS = {"oak": (-6, 1), "elm": (6, -1)}
STEPS = 240

random = np.random.default_rng(4)
x, y, heading = 0.0, 0.0, 0.8
with open("robot_log.csv", "w", newline="") as file:
    log = csv.writer(file)
    log.writerow(["distance", "turn", "beacon", "range", "bearing", "true x", "true y"])
    for step in range(STEPS):
        far, turn = 0.2, -2.405 * math.tau / STEPS * math.sin(math.tau * step / STEPS)
        x, y, heading = x + far * math.cos(heading), y + far * math.sin(heading), heading + turn
        sighting = ["", "", ""]
        if step % 12 == 11:
            name = list(BEACONS)[step // 12 % 2]
            east, north = np.subtract(BEACONS[name], (x, y))
            bearing = math.remainder(
                random.normal(math.atan2(north, east) - heading, 0.05), math.tau
            )
            sighting = [
                name,
                f"{random.normal(math.hypot(east, north), 0.3):.2f}",
                f"{bearing:.3f}",
            ]
        wheels = random.normal([far, turn], 0.03)
        log.writerow([*(f"{number:.3f}" for number in wheels), *sighting, f"{x:.3f}", f"{y:.3f}"])
