"""`tvm.relax.testing.nn`."""

from tvmscript_tx.tvm._names import Names

__getattr__ = Names(
    globals(),
    {
        "nn.builder_layers": "Linear LogSoftmax Module Parameter=declare_weight "
        "Placeholder=declare_input ReLU Sequential emit emit_te init_params"
    },
)
