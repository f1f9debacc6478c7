"""Figure 2 of Belle and Levesque: readings sharpen a belief. Usage: figure2.py [PICTURE]"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt

import sitcalc

wall = sitcalc.load(Path(__file__).with_name("wall.pl"))

figure, ax = plt.subplots(figsize=(6.4, 3), layout="constrained")
wall.posterior("h").plot(ax, label="at the start", color="tab:blue")
wall.posterior("h", ["sonar(5)"]).plot(ax, label="after sonar(5)", color="tab:green")
wall.posterior("h", ["sonar(5)"] * 2).plot(ax, label="after sonar(5) twice", color="tab:red")
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "figure2.png", dpi=110)
