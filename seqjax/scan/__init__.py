"""The one loop over time, in three implementations."""

from seqjax.scan.loop import scan, step

__all__ = ["scan", "step"]
