"""The ONNX graph of a model that reads pictures in detail: a loop over tiles, around two exported networks."""

import onnx
from onnx import helper, inliner, parser

from ststorm.data.tiles import Tiling

RESIZE = 'Resize <mode="cubic", cubic_coeff_a=-0.5, antialias=1, exclude_outside=1, axes=[2, 3]>'  # as Pillow's
# `counts` and `lengths` are those of `Tiling.cut`, down and then across.
GRAPH = """
<ir_version: {ir_version}, opset_import: ["": {opset}, "parts": 1]>
tiled (uint8[batch, height, width, 3] images) => ({outputs})
<int64 one = {{1}}, int64 least = {{{tiling.least}}}, int64 most = {{{tiling.most}}},
 int64 step = {{{tiling.step}}}, int64 tile = {{{tiling.tile}}}, int64[2] sides = {{2, 3}}, int64[1] first = {{0}},
 int64[2] square = {{{side}, {side}}}, int64[2] kept_shape = {{{kept[0]}, {kept[1]}}},
 float black = {{0}}, float white = {{255}}>
{{
    values = Cast <to=1> (images)
    planes = Transpose <perm=[0, 3, 1, 2]> (values)
    size = Shape <start=2> (planes)
    long = ReduceMax (size)
    target = Clip (long, least, most)
    scaled = Mul (size, target)
    unit = Mul (long, step)
    some_steps = parts.rounded (scaled, unit)
    steps = Max (some_steps, one)
    per_tile = Div (tile, step)
    all_but_one = Sub (steps, one)
    full_tiles = Div (all_but_one, per_tile)
    counts = Add (full_tiles, one)
    tile_steps = parts.rounded (steps, counts)
    lengths = Mul (tile_steps, step)
    fitted = Mul (counts, lengths)
    ringing = {resize} (planes, , , fitted)
    picture = Clip (ringing, black, white)

    batch = Shape <end=1> (planes)
    shape = Concat <axis=0> (batch, kept_shape)
    nothing = ConstantOfShape (shape)
    total = ReduceProd <keepdims=0> (counts)
    columns = Gather (counts, one)
    kept = Loop (total, , nothing) <body = each (int64 number, bool go, float[] before) => (bool on, float[] after) {{
        on = Identity (go)
        numbers = Unsqueeze (number, first)
        row = Div (numbers, columns)
        column = Mod (numbers, columns)
        place = Concat <axis=0> (row, column)
        start = Mul (place, lengths)
        end = Add (start, lengths)
        cut = Slice (picture, start, end, sides)
        pixels = Round (cut)
        after = parts.keep (pixels, before)
    }}>

    squeezed = {resize} (planes, , , square)
    clipped = Clip (squeezed, black, white)
    rounded = Round (clipped)
    last = Transpose <perm=[0, 2, 3, 1]> (rounded)
    whole = Cast <to=2> (last)
    {names} = parts.answer (whole, kept)
}}

<domain: "parts", opset_import: ["": {opset}]>
rounded (numerator, denominator) => (quotient) {{
    twice = Add (numerator, numerator)
    raised = Add (twice, denominator)
    divisor = Add (denominator, denominator)
    quotient = Div (raised, divisor)
}}
"""


def around(keep: onnx.ModelProto, answer: onnx.ModelProto, tiling: Tiling, side: int) -> onnx.ModelProto:
    """`keep` takes a tile and the patches kept so far; `answer`, the squeezed pictures and the patches kept."""
    names = [f"output_{number}" for number in range(len(answer.graph.output))]  # users' text stays out of the source
    text = GRAPH.format(
        ir_version=answer.ir_version,
        opset=next(each.version for each in answer.opset_import if not each.domain),
        outputs=", ".join(f"float[] {name}" for name in names),
        names=", ".join(names),
        tiling=tiling,
        side=side,
        kept=[each.dim_value for each in keep.graph.input[1].type.tensor_type.shape.dim[1:]],
        resize=RESIZE,
    )
    model = parser.parse_model(text)
    model.graph.node[-1].output[:] = [each.name for each in answer.graph.output]
    del model.graph.output[:]
    model.graph.output.extend(answer.graph.output)
    model.functions.extend([_as_function("keep", keep), _as_function("answer", answer)])
    return inliner.inline_local_functions(model)


def _as_function(name: str, model: onnx.ModelProto) -> onnx.FunctionProto:
    graph = model.graph
    constants = [helper.make_node("Constant", [], [each.name], value=each) for each in graph.initializer]
    inputs, outputs = ([each.name for each in values] for values in (graph.input, graph.output))
    return helper.make_function("parts", name, inputs, outputs, [*constants, *graph.node], model.opset_import)
