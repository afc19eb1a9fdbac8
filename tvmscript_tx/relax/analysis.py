"""Questions that a pass asks of a function."""

from tvmscript_tx.graph.well_formed import check_well_formed, well_formed

__all__ = ["check_well_formed", "well_formed"]
