"""What can be learned from IR without running it: index arithmetic, regions, mistakes."""

from tvmscript_tx.ir.overloading import MEANINGS


def _call_index_map_method(name: str, *operands: object) -> object:
    from tvmscript_tx.analysis import index_maps

    return getattr(index_maps, name)(*operands)


MEANINGS["index_map"] = _call_index_map_method
