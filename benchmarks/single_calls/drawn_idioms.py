"""One idiom or more for every rule, as exporters write it, at drawn sizes."""

from collections.abc import Callable

import numpy as np

from single_calls.draws import Draw, Drawn

_ADD_ROWS = """column = Unsqueeze(d, second) size = Shape(u) targets = Expand(column, size)
    %s = ScatterElements<reduction="add">(x, targets, u)"""
_LISTED = "coordinates = NonZero(m) listed = Transpose(coordinates)"


def one_hot(draw: Draw) -> Drawn:
    count, classes = draw.shape("NC")
    text = "(int64[N] i) => (float[N,C] y) { y = OneHot(i, depth, levels) }"
    return draw.model(text, {"i": draw.indices(classes, count)}, "C", depth=classes)


def one_hot_by_comparing(draw: Draw) -> Drawn:
    count, classes = draw.shape("NC")
    text = "(int64[N] i) => (float[N,C] y) { u = Unsqueeze(i, second) e = Equal(u, numbers) y = Cast<to=1>(e) }"
    return draw.model(text, {"i": draw.indices(classes, count)}, "C", numbers=np.arange(classes))


def one_hot_times_a_table(draw: Draw) -> Drawn:
    count, classes, width = draw.shape("NCW")
    text = "(int64[N] i) => (float[N,W] y) { h = OneHot(i, depth, levels) y = MatMul(h, table) }"
    return draw.model(text, {"i": draw.indices(classes, count)}, "CW", depth=classes, table=draw.floats(classes, width))


def encoded_columns(draw: Draw) -> Drawn:
    classes = draw.size("C", 2000)
    (count,) = draw.shape("N", 2 * classes)
    encoder = f"ai.onnx.ml.OneHotEncoder<cats_int64s={list(range(classes))}>"
    text = f"""(int64[N,2] x) => (float[N,8] y) {{ a = Gather<axis=1>(x, nought) b = Gather<axis=1>(x, unit)
        c = {encoder}(a) d = {encoder}(b) hot = Concat<axis=1>(c, d) y = MatMul(hot, weights) }}"""
    return draw.model(text, {"x": draw.indices(classes, count, 2)}, weights=draw.floats(2 * classes, 8))


def _along_the_middle(draw: Draw) -> tuple[dict[str, np.ndarray], tuple[int, int, int]]:
    """Data and indices, and the shape of the slices that those pick."""
    outer, length, inner = draw.shape("ANB")
    picks = draw.size_beside("K", outer * inner)
    return {"x": draw.floats(outer, length, inner), "i": draw.indices(length, picks)}, (outer, picks, inner)


def gather(draw: Draw) -> Drawn:
    text = "(float[A,N,B] x, int64[K] i) => (float[A,K,B] y) { y = Gather<axis=1>(x, i) }"
    return draw.model(text, _along_the_middle(draw)[0])


def gather_by_a_repeated_index(draw: Draw) -> Drawn:
    outer, length, inner = draw.shape("ANB")
    picks = draw.size_beside("K", 2 * outer * inner)
    text = """(float[A,N,B] x, int64[A,K] i) => (float[A,K,B] y) { u = Unsqueeze(i, third) rows = Shape(i)
        width = Shape<start=2>(x) size = Concat<axis=0>(rows, width) e = Expand(u, size)
        y = GatherElements<axis=1>(x, e) }"""
    return draw.model(text, {"x": draw.floats(outer, length, inner), "i": draw.indices(length, outer, picks)})


def rows_of_a_computed_tensor(draw: Draw) -> Drawn:
    length, width = draw.shape("NW")
    feeds = {"x": draw.floats(length, width), "i": draw.indices(length, draw.size_beside("K", width))}
    return draw.model("(float[N,W] x, int64[K] i) => (float[K,W] y) { v = Neg(x) y = Gather(v, i) }", feeds)


def narrow_rows_of_a_table(draw: Draw) -> Drawn:
    width = draw.size("W", 8)
    (length,) = draw.shape("N", width)
    feeds = {"i": draw.indices(length, draw.size_beside("K", width))}
    text = "(int64[K] i) => (float[K,W] y) { y = Gather(table, i) }"
    return draw.model(text, feeds, "NW", table=draw.floats(length, width))


def padded_lookup(draw: Draw) -> Drawn:
    length, width = draw.shape("NW")
    ids = draw.indices(length, draw.size_beside("K", width))
    text = """(int64[K] i) => (float[K,W] y) { c = Clip(i, nought, top) g = Gather(table, c)
        above = GreaterOrEqual(i, nought) below = LessOrEqual(i, top) valid = And(above, below)
        m = Unsqueeze(valid, second) y = Where(m, g, zero) }"""
    feeds = {"i": np.where(draw.mask(len(ids)), ids, -1)}
    return draw.model(text, feeds, "NW", table=draw.floats(length, width), top=length - 1)


def index_fill(draw: Draw) -> Drawn:
    text = """(float[A,N,B] x, int64[K] i) => (float[A,N,B] y) { t = Transpose<perm=[1,0,2]>(x) u = Unsqueeze(i, second)
        count = Shape(i) rest = Shape<start=1>(t) size = Concat<axis=0>(count, rest) v = Expand(half, size)
        w = ScatterND(t, u, v) y = Transpose<perm=[1,0,2]>(w) }"""
    return draw.model(text, _along_the_middle(draw)[0])


def index_copy_of_rows(draw: Draw) -> Drawn:
    length, width = draw.shape("NW")
    picks = draw.size_beside("K", width)
    text = """(float[N,W] x, int64[K] i, float[K,W] v) => (float[N,W] y) {
        u = Unsqueeze(i, second) y = ScatterND(x, u, v) }"""
    feeds = {"x": draw.floats(length, width), "i": draw.indices(length, picks), "v": draw.floats(picks, width)}
    return draw.model(text, feeds)


def index_add(draw: Draw) -> Drawn:
    feeds, shape = _along_the_middle(draw)
    text = """(float[A,N,B] x, int64[K] i, float[A,K,B] v) => (float[A,N,B] y) { u = Reshape(i, middle) size = Shape(v)
        e = Expand(u, size) y = ScatterElements<axis=1, reduction="add">(x, e, v) }"""
    return draw.model(text, feeds | {"v": draw.floats(*shape)}, middle=[1, -1, 1])


def _on_a_graph(draw: Draw, nodes: str, output: str = "N,W") -> Drawn:
    edges, width = draw.shape("EW", 2)
    count = draw.size_beside("N", width)
    feeds = {"x": draw.floats(count, width), "e": draw.floats(edges, width), "c": draw.floats(count, 1)}
    feeds |= {"s": draw.indices(count, edges), "d": draw.indices(count, edges)}
    inputs = "float[N,W] x, float[E,W] e, float[N,1] c, int64[E] s, int64[E] d"
    return draw.model(f"({inputs}) => (float[{output}] y) {{ {nodes} }}", feeds, "W")


def messages(draw: Draw) -> Drawn:
    return _on_a_graph(draw, "u = Gather(x, s) " + _ADD_ROWS % "y")


def mean_of_messages(draw: Draw) -> Drawn:
    mean = " whole = Shape(sums) counts = Expand(c, whole) y = Div(sums, counts)"
    return _on_a_graph(draw, "u = Gather(x, s) " + _ADD_ROWS % "sums" + mean)


def edges_reduced(draw: Draw) -> Drawn:
    return _on_a_graph(draw, "a = Gather(x, s) b = Add(a, e) u = Relu(b) " + _ADD_ROWS % "y")


def edges_mapped(draw: Draw) -> Drawn:
    return _on_a_graph(draw, "a = Gather(x, s) b = Gather(x, d) y = Sub(a, b)", "E,W")


def edges_summed(draw: Draw) -> Drawn:
    return _on_a_graph(draw, "a = Gather(x, s) b = Gather(x, d) p = Mul(a, b) y = ReduceSum(p, second)", "E,1")


def embedding_bag(draw: Draw) -> Drawn:
    count, width = draw.shape("KW")
    length, bags = draw.size_beside("N", width), draw.size("B", min(count, 20_000))
    text = """(int64[K] ids, int64[B] starts) => (float[?,?] y) {
        total = Shape(ids) edges = Concat<axis=0>(starts, total)
        ends = Slice(edges, second, most) size = Shape(ends) bags = Gather(size, nought)
        y = Loop(bags, yes) <body = bag (int64 t, bool go) => (bool on, float[?] row) {
            s = Gather(edges, t) e = Gather(ends, t) low = Unsqueeze(s, first) high = Unsqueeze(e, first)
            some = Slice(ids, low, high, first) rows = Gather(table, some) row = ReduceSum<keepdims=0>(rows, first)
            on = Identity(yes) }> }"""
    feeds = {"ids": draw.indices(length, count), "starts": np.sort(draw.rng.integers(0, count, bags))}
    return draw.model(text, feeds, "NW", table=draw.floats(length, width))


def padded_pooling(draw: Draw) -> Drawn:
    bags, count, width = draw.shape("BLW")
    length = draw.size_beside("N", width)
    text = """(int64[B,L] ids, float[B,L] m) => (float[B,W] y) { rows = Gather(table, ids) column = Unsqueeze(m, last)
        p = Mul(rows, column) y = ReduceSum<keepdims=0>(p, second) }"""
    feeds = {"ids": draw.indices(length, bags, count), "m": draw.mask(bags, count).astype(np.float32)}
    return draw.model(text, feeds, "NW", table=draw.floats(length, width))


def box(draw: Draw) -> Drawn:
    rows, columns = draw.shape("RC")
    height, width = draw.size("H", rows), draw.size("W", columns)
    text = """(float[R,C] x, float[H,W] v) => (float[R,C] y) { down = Range(nought, height, unit)
        across = Range(nought, width, unit) size = Shape(v) column = Unsqueeze(down, second) a = Expand(column, size)
        b = Expand(across, size) p = Unsqueeze(a, last) q = Unsqueeze(b, last) places = Concat<axis=-1>(p, q)
        y = ScatterND(x, places, v) }"""
    feeds = {"x": draw.floats(rows, columns), "v": draw.floats(height, width)}
    return draw.model(text, feeds, "RCHW", height=height, width=width)


def columns_by_a_mask(draw: Draw) -> Drawn:
    outer, length, inner = draw.shape("ANB")
    text = """(float[A,N,B] x, bool[N] m) => (float[A,?,B] y) {
        listed = NonZero(m) i = Squeeze(listed, first) y = Gather<axis=1>(x, i) }"""
    return draw.model(text, {"x": draw.floats(outer, length, inner), "m": draw.mask(length)})


def positions_of_a_mask(draw: Draw) -> Drawn:
    return draw.model("(bool[N] m) => (int64[1,?] y) { y = NonZero(m) }", {"m": draw.mask(*draw.shape("N"))})


def _masking(draw: Draw, nodes: str, output: str = "A,N,W") -> Drawn:
    *flags, width = draw.shape("ANW")
    feeds = {"x": draw.floats(*flags, width), "v": draw.floats(*flags, width), "m": draw.mask(*flags)}
    inputs = "float[A,N,W] x, float[A,N,W] v, bool[A,N] m"
    return draw.model(f"({inputs}) => (float[{output}] y) {{ {_LISTED} {nodes} }}", feeds)


def masked_select(draw: Draw) -> Drawn:
    return _masking(draw, "y = GatherND(x, listed)", "?,W")


def masked_fill(draw: Draw) -> Drawn:
    size = "count = Shape<end=1>(listed) width = Shape<start=2>(x) size = Concat<axis=0>(count, width)"
    return _masking(draw, f"{size} u = Expand(half, size) y = ScatterND(x, listed, u)")


def masked_copy(draw: Draw) -> Drawn:
    return _masking(draw, "u = GatherND(v, listed) y = ScatterND(x, listed, u)")


def masked_update(draw: Draw) -> Drawn:
    return _masking(draw, "g = GatherND(x, listed) u = Neg(g) y = ScatterND(x, listed, u)")


def where_fill(draw: Draw) -> Drawn:
    shape = draw.shape("NW")
    text = "(float[N,W] x, bool[N,W] m) => (float[N,W] y) { y = Where(m, half, x) }"
    return draw.model(text, {"x": draw.floats(*shape), "m": draw.mask(*shape)})


def elements(draw: Draw) -> Drawn:
    rows, length = draw.shape("RN")
    text = """(float[R,N] x, int64[R,K] i) => (float[R,K] y) {
        t = Transpose(x) j = Transpose(i) g = GatherElements(t, j) h = Relu(g) y = Transpose(h) }"""
    feeds = {"x": draw.floats(rows, length), "i": draw.indices(length, rows, draw.size_beside("K", rows))}
    return draw.model(text, feeds)


def scattered_elements(draw: Draw) -> Drawn:
    rows, count = draw.shape("RK")
    length = draw.size_beside("N", rows)
    text = """(float[R,N] x, int64[R,K] i, float[R,K] v) => (float[R,N] y) {
        y = ScatterElements<axis=1, reduction="add">(x, i, v) }"""
    feeds = {"x": draw.floats(rows, length), "i": draw.indices(length, rows, count), "v": draw.floats(rows, count)}
    return draw.model(text, feeds)


def hashed_lookup(draw: Draw) -> Drawn:
    width = draw.size("W", 64)
    (count,), length = draw.shape("K", width), draw.size_beside("N", width)
    text = """(int64[K] ids, float[K,1] w) => (float[K,W] y) {
        mixed = Mul(ids, prime) i = Mod(mixed, length) rows = Gather(table, i) y = Mul(rows, w) }"""
    feeds = {"ids": draw.indices(10**9, count), "w": draw.floats(count, 1)}
    return draw.model(text, feeds, "NW", table=draw.floats(length, width), prime=2654435761, length=length)


def short_rows(draw: Draw) -> Drawn:
    width = draw.size("W", 15)
    (count,) = draw.shape("N", width)
    text = """(float[N,W] x, float[N,1] s) => (float[N,W] y) {
        a = Sub(x, centre) b = Mul(a, s) c = Floor(b) y = Sub(b, c) }"""
    return draw.model(
        text, {"x": draw.floats(count, width), "s": draw.floats(count, 1)}, "W", centre=draw.floats(width)
    )


def unshuffled_pixels(draw: Draw) -> Drawn:
    channels, height, width = draw.shape("CHW", 4)
    text = "(float[C,H,2,W,2] x) => (float[C,2,2,H,W] y) { y = Transpose<perm=[0,2,4,1,3]>(x) }"
    return draw.model(text, {"x": draw.floats(channels, height, 2, width, 2)})


def buckets(draw: Draw) -> Drawn:
    edges = draw.size("K", 1000, least=2)
    text = """(float[N] x) => (int64[N] y) { u = Unsqueeze(x, last) above = Greater(u, edges)
        ones = Cast<to=7>(above) y = ReduceSum<keepdims=0>(ones, last) }"""
    return draw.model(text, {"x": draw.floats(*draw.shape("N", 2 * edges))}, "K", edges=draw.floats(edges))


def rotated_halves(draw: Draw) -> Drawn:
    width = draw.given("W", 2 * draw.size("V", 64))
    heads, tokens = draw.shape("HT", width)
    text = """(float[H,T,W] x, float[T,W] c, float[T,W] s) => (float[H,T,W] y) {
        a = Slice(x, first, middle, last) b = Slice(x, middle, most, last) n = Neg(b) r = Concat<axis=-1>(n, a)
        p = Mul(x, c) q = Mul(r, s) y = Add(p, q) }"""
    feeds = {"x": draw.floats(heads, tokens, width), "c": draw.floats(tokens, width), "s": draw.floats(tokens, width)}
    return draw.model(text, feeds, "W", middle=[width // 2])


def repeat_by_a_number(draw: Draw) -> Drawn:
    count, width = draw.size("K", 100, least=2), draw.size("W", 20)
    shape = draw.shape("AN", count * width)
    text = f"""(float[A,N,W] x) => (float[A,?,W] y) {{
        u = Unsqueeze(x, third) t = {draw.rng.choice(["Expand", "Tile"])}(u, factors) y = Reshape(t, merged) }}"""
    return draw.model(text, {"x": draw.floats(*shape, width)}, "KW", factors=[1, 1, count, 1], merged=[0, -1, width])


def repeat_by_counts(draw: Draw) -> Drawn:
    length, most = draw.size("N", 1000), draw.size("K", 20)  # the export takes length times total steps
    outer, inner = draw.shape("AB", length * most)
    text = """(float[A,N,B] x, int64[N] counts) => (float[A,?,B] y) {
        length = Shape(counts) ends = CumSum(counts, nought)
        total = Gather(ends, back) places = Range(nought, total, unit) column = Unsqueeze(ends, last)
        before = Less(places, column) ones = Cast<to=7>(before) later = ReduceSum<keepdims=0>(ones, first)
        i = Sub(length, later) y = Gather<axis=1>(x, i) }"""
    feeds = {"x": draw.floats(outer, length, inner), "counts": draw.rng.integers(0, most + 1, length)}
    return draw.model(text, feeds, back=-1)


def top_k(draw: Draw) -> Drawn:
    rows, length = draw.shape("RN")
    k = draw.size("K", min(length, 200))
    text = "(float[R,N] x) => (float[R,K] v, int64[R,K] i) { v, i = TopK(x, k) }"
    return draw.model(text, {"x": draw.scores(rows, length)}, "K", k=[k])


def top_k_of_columns(draw: Draw) -> Drawn:
    columns, length = draw.shape("CN")
    k = draw.size("K", min(length, 200))
    text = "(float[N,C] x) => (float[K,C] v, int64[K,C] i) { v, i = TopK<axis=0>(x, k) }"
    return draw.model(text, {"x": draw.scores(columns, length).T.copy()}, "K", k=[k])


def sorted_prefix(draw: Draw) -> Drawn:
    rows, length = draw.shape("RN", 10)
    text = """(float[R,N] x) => (int64[R,K] y) {
        length = Shape<start=1>(x) v, i = TopK<largest=0>(x, length) y = Slice(i, first, k, second) }"""
    return draw.model(text, {"x": draw.scores(rows, length)}, "K", k=[draw.size("K", length)])


def one_token(draw: Draw) -> Drawn:
    batch, tokens, width = draw.shape("BTW", 100)
    width = draw.given("W", min(16 * width, 1024))
    text = "(float[B,T,W] x) => (float[B,W] y) { p = MatMul(x, w) h = Tanh(p) y = Gather<axis=1>(h, nought) }"
    return draw.model(text, {"x": draw.floats(batch, tokens, width)}, "W", w=draw.floats(width, width))


def widened_table(draw: Draw) -> Drawn:
    rows, width = draw.shape("NW")
    text = "(int64[K] i) => (float[K,W] y) { wide = DequantizeLinear(table, half) y = Gather(wide, i) }"
    feeds = {"i": draw.indices(rows, draw.size_beside("K", width))}
    return draw.model(text, feeds, "W", table=np.ones((rows, width), np.int8))


def layer_on_edges(draw: Draw) -> Drawn:
    nodes, edges, width = draw.size_beside("N", 1000), draw.size_beside("E", 1000), draw.size("W", 256, 16)
    text = "(float[N,W] x, int64[E] i) => (float[E,W] y) { g = Gather(x, i) p = MatMul(g, w) y = Relu(p) }"
    feeds = {"x": draw.floats(nodes, width), "i": draw.indices(nodes, edges)}
    return draw.model(text, feeds, "W", w=draw.floats(width, width))


def experts(draw: Draw) -> Drawn:
    height, width = draw.size("H", 512, 8), draw.size("W", 512, 8)
    count, tokens = draw.size_beside("N", height * width), draw.size_beside("T", height * width)
    text = "(int64[T] i, float[T,W,1] x) => (float[T,H,1] y) { picked = Gather(w, i) y = MatMul(picked, x) }"
    feeds = {"i": draw.indices(count, tokens), "x": draw.floats(tokens, width, 1)}
    return draw.model(text, feeds, "HW", w=draw.floats(count, height, width))


def adapters(draw: Draw) -> Drawn:
    height, width, tokens = draw.size("H", 1024, 8), draw.size("W", 512, 8), draw.size("T", 64)
    count, batch = draw.size_beside("N", height * width), draw.size_beside("B", height * (width + tokens))
    text = "(int64[B] i, float[B,T,H] x) => (float[B,T,W] y) { picked = Gather(w, i) y = MatMul(x, picked) }"
    feeds = {"i": draw.indices(count, batch), "x": draw.floats(batch, tokens, height)}
    return draw.model(text, feeds, "HW", w=draw.floats(count, height, width))


def warp(draw: Draw) -> Drawn:
    images, channels, height, width = draw.shape("NCHW")
    grid = 2.2 * draw.floats(images, 1, draw.size_beside("K", 3 * images * channels), 2) - 3.3
    mode, padding = draw.choice("bilinear", "nearest"), draw.choice("zeros", "border", "reflection")
    text = f"""(float[N,C,H,W] x, float[N,1,K,2] g) => (float[N,C,1,K] y) {{
        y = GridSample<mode="{mode}", padding_mode="{padding}">(x, g) }}"""
    return draw.model(text, {"x": draw.floats(images, channels, height, width), "g": grid})


def attended_levels(draw: Draw) -> Drawn:
    images, channels, height, width = draw.shape("NCHW", 2)
    queries = draw.size_beside("Q", 24 * images * channels)
    text = """(float[N,C,H,W] x, float[N,C,H,W] z, float[N,Q,4,2] g, float[N,1,Q,8] w) => (float[N,C,Q] y) {
        a = GridSample(x, g) b = GridSample(z, g) t = Concat<axis=3>(a, b) p = Mul(t, w)
        y = ReduceSum<keepdims=0>(p, last) }"""
    feeds = {name: draw.floats(images, channels, height, width) for name in "xz"}
    feeds |= {"g": 2.2 * draw.floats(images, queries, 4, 2) - 3.3, "w": draw.floats(images, 1, queries, 8)}
    return draw.model(text, feeds)


def pooled_boxes(draw: Draw) -> Drawn:
    channels, height, width = draw.shape("CHW")
    side, samples = draw.size("S", 14), draw.choice(0, 2)
    count = draw.size_beside("R", channels * (12 * side**2 + (height * width if samples == 0 else 0)))
    corners, sides = ((draw.floats(count, 2) - 1) * np.float32([width, height]) / 2 for _ in range(2))
    text = f"""(float[1,C,H,W] x, float[R,4] r, int64[R] i) => (float[R,C,S,S] y) {{
        y = RoiAlign<output_height={side}, output_width={side}, sampling_ratio={samples}>(x, r, i) }}"""
    feeds = {"x": draw.floats(1, channels, height, width), "r": np.concatenate([corners, corners + sides], 1)}
    return draw.model(text, feeds | {"i": np.zeros(count, np.int64)}, "S")


# By the file in converters/rules/. No CPU runtime loads the node that npu_one_hot.py rewrites.
IDIOMS: dict[str, tuple[Callable[[Draw], Drawn], ...]] = {
    "moves": (one_token, widened_table, layer_on_edges),
    "indexed_product": (experts, adapters),
    "one_hot": (one_hot, one_hot_by_comparing),
    "table_product": (one_hot_times_a_table,),
    "one_hot_columns": (encoded_columns,),
    "gather": (gather, gather_by_a_repeated_index, rows_of_a_computed_tensor, narrow_rows_of_a_table),
    "padded_lookup": (padded_lookup,),
    "index_write": (index_fill, index_copy_of_rows, index_add),
    "message_passing": (messages,),
    "fusion": (
        *(mean_of_messages, edges_reduced, edges_mapped, edges_summed, where_fill, elements, scattered_elements),
        *(hashed_lookup, short_rows, unshuffled_pixels, buckets, rotated_halves),
    ),
    "embedding_bag": (embedding_bag,),
    "padded_pooling": (padded_pooling,),
    "box_write": (box,),
    "masked_select": (columns_by_a_mask, positions_of_a_mask, masked_select),
    "masked_write": (masked_fill, masked_copy, masked_update),
    "repeat": (repeat_by_a_number, repeat_by_counts),
    "sampling": (warp, attended_levels, pooled_boxes),
    "sorted_prefix": (top_k, top_k_of_columns, sorted_prefix),
}
