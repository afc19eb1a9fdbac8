"""Products of two matrices of bytes, less their zero points, summed exactly in int32.

`matching` takes the zero points out of the sum, `planning` chooses the instruction, tile and blocks,
`panels` packs the matrix, and `emission` writes the tasks.
"""
