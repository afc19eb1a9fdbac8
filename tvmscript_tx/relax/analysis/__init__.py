"""What a pass asks of a function, and how it tidies up."""

from tvmscript_tx.relax.analysis.dead_code import remove_all_unused
from tvmscript_tx.relax.analysis.well_formedness import check_well_formed, well_formed

__all__ = ["check_well_formed", "remove_all_unused", "well_formed"]
