"""Weighted samples with resampling, for whatever no exact method takes."""

from sitcalc.evaluate.particles.block import Particles

__all__ = ["Particles"]
