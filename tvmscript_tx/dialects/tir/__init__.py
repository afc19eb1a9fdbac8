"""The TensorIR dialect: everything behind `T`. From the ground up:

rules       `generations`, `promotion`, `operations` and `indexing` say what an expression means, on nodes
values      `values`, `buffer_values` and `annotations` are what scripts hold; `arguments` unwraps them
frames      `frames`, `block_frames` and `function_frame` collect what `declarations` and `calls` make
layouts     `layouts`, `layout_syntax` and `views` place a buffer's elements
names       `names/` is every `T.<name>` by topic, with `signatures` for its tables of intrinsics
entries     `dialect` has the hooks, `namespace` is a generation's `T`, and `helpers` stands for `tvm.tir`
"""
