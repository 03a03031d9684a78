#include "fusion/assembler.h"

#include "fusion/nests.h"
#include "kernels/kernels.h"

namespace ascend::fusion {
namespace {

// Rough costs in cycles, to compare the orders of one instruction's loops.
constexpr double kPerPiece = 6, kPerLoneElement = 1.25, kPerTransposedElement = 0.5;
constexpr int64_t kLineBytes = 64, kMostScratchBytes = int64_t{1} << 56;

double cost_of_runs(const Nest& nest) {
  // A run is taken in pieces: all its blocks of 32, then 16, 8 and 4, and then single elements.
  const int64_t length = nest.length();
  const int64_t pieces = (length >= 32) + (length >> 4 & 1) + (length >> 3 & 1) + (length >> 2 & 1) + length % 4;
  return static_cast<double>(nest.runs()) * kPerPiece * static_cast<double>(pieces);
}

// With size 1 along each axis on which it repeats.
Tile without_repeats(Tile tile) {
  for (int axis = 0; axis < tile.sizes.size(); ++axis) {
    if (!tile.varies(axis)) tile.sizes[axis] = 1;
  }
  return tile;
}

Tile with_sizes(Tile tile, const Dims& sizes) {
  tile.sizes = sizes;
  return tile;
}

bool fits(const Tile& tile, int inner) { return !tile.varies(inner) || tile.is_dense_along(inner); }

// Read along `inner`, a transposed gather takes each element and each position from another line. Returns the axis
// along which it picks from one row of its table instead, if that is long enough for a transposition.
std::optional<int> better_axis_to_pick_along(const Tile& tile, int inner) {
  const bool jumps = tile.data.strides[inner] != 0 && tile.position_stride(inner) > 1;
  for (int axis = 0; jumps && axis < tile.sizes.size(); ++axis) {
    if (tile.position_stride(axis) == 1 && tile.data.strides[axis] == 0 && tile.sizes[axis] >= 8) return axis;
  }
  return std::nullopt;
}

// Among the axes longer than 1. The last wins a tie, and serves where there is none.
template <class Cost>
int cheapest_axis(const Dims& sizes, Cost cost_of) {
  const auto is_long = [](int64_t size) { return size > 1; };
  const bool has_a_choice = std::count_if(sizes.begin(), sizes.end(), is_long) > 1;
  int best = -1;
  double least = 0;
  for (int axis = sizes.size() - 1; axis >= 0; --axis) {
    if (sizes[axis] == 1) continue;
    const double cost = has_a_choice ? cost_of(axis) : 0;
    if (best < 0 || cost < least) best = axis, least = cost;
  }
  return best < 0 ? sizes.size() - 1 : best;
}

// Calls body(base, offset) for the data and the positions of each stream.
template <class Body>
void for_starts(Instruction& instruction, Body body) {
  for (int at = 0; at < instruction.stream_count; ++at) {
    Instruction::Start& start = instruction.starts[at];
    body(start.base, start.offset);
    body(start.position_base, start.position_offset);
  }
}

}  // namespace

bool Tile::is_at(const Tile& other) const {
  if (data.store != other.data.store || data.offset != other.data.offset || sizes != other.sizes) return false;
  if (positions.store != other.positions.store || positions.offset != other.positions.offset) return false;
  for (int axis = 0; axis < sizes.size(); ++axis) {
    const bool is_alike =
        data.strides[axis] == other.data.strides[axis] && position_stride(axis) == other.position_stride(axis);
    if (sizes[axis] != 1 && !is_alike) return false;
  }
  return scale == other.scale;
}

Tile Assembler::constant(Type type, int64_t bits, const Dims& sizes) {
  const auto offset = static_cast<int64_t>(code_.constants.size() * sizeof bits) / width_of(type);
  code_.constants.push_back(bits);
  return {type, sizes, {kConstantsBase, offset, Dims(sizes.size(), 0)}};
}

Tile Assembler::scratch(Type type, const Dims& sizes, int inner) {
  const int store = first_scratch_ + static_cast<int>(scratch_bytes_.size());
  // One more line keeps equal sizes from falling into the same sets of the cache.
  scratch_bytes_.push_back(((elements(sizes) * width_of(type) + kLineBytes - 1) / kLineBytes + 1) * kLineBytes);
  return {type, sizes, {store, 0, dense_strides(sizes, inner)}};
}

void Assembler::copy(const Tile& to, const Tile& from) {
  if (elements(to.sizes) == 0 || to.is_at(from)) return;
  const auto count = static_cast<double>(elements(to.sizes));
  const int inner = cheapest_axis(to.sizes, [&](int axis) {
    const Nest nest({&to, &from}, axis);
    if (!to.is_dense_along(axis)) return cost_of_runs(nest) + 1.5 * kPerLoneElement * count;
    if (fits(from, axis)) return cost_of_runs(nest);
    const bool transposes = width_of(to.type) == 4 && nest.length() >= 8 && nest.dense_loop_of(from);
    return transposes ? kPerTransposedElement * count : cost_of_runs(nest) + kPerLoneElement * count;
  });
  // Scattered elements are collected once, however often they are repeated.
  if (!fits(from, inner) && without_repeats(from).sizes != from.sizes) return copy(to, along(from, inner));
  if (const auto axis = better_axis_to_pick_along(from, inner); axis && !to.is_dense_along(*axis))
    return copy(to, along(from, *axis));
  const Nest nest({&to, &from}, inner);
  const TileLoop loop = kernels().tile.map(Operation::kCopy, to.type, to.type, 0);
  code_.instructions.push_back(nest.instruction(loop, fits(from, inner) ? 0 : nest.dense_loop_of(from)));
}

// The same elements, such that they are dense or repeated along `inner`.
Tile Assembler::along(const Tile& tile, int inner) {
  if (fits(tile, inner)) return tile;
  const Tile source = without_repeats(tile);
  for (auto [each, end] = staged_.equal_range(tile.data.store); each != end; ++each) {
    if (each->second.inner == inner && each->second.source.is_at(source))
      return with_sizes(each->second.copy, tile.sizes);
  }
  const Tile made = scratch(tile.type, source.sizes, inner);
  copy(made, source);
  staged_.insert({tile.data.store, {source, made, inner}});
  return with_sizes(made, tile.sizes);
}

Tile Assembler::dense(const Tile& tile) {
  if (tile.is_at({tile.type, tile.sizes, {tile.data.store, tile.data.offset, dense_strides(tile.sizes)}})) return tile;
  const Tile made = scratch(tile.type, tile.sizes, tile.sizes.size() - 1);
  copy(made, tile);
  return made;
}

// Long runs are cheap, but an input that is not dense along them must be copied first, and so must a result that
// belongs elsewhere. That is how rows of a few elements come to be worked on across the items.
int Assembler::inner_axis_for(const std::vector<Tile>& inputs, const Dims& sizes, const Tile* home) const {
  return cheapest_axis(sizes, [&](int axis) {
    Tile stand_ins[4];
    Streams streams;
    double copied = 0;
    const auto add = [&](const Tile& tile, bool is_usable) {
      if (is_usable) return streams.push_back(&tile);
      const Dims own = without_repeats(tile).sizes;
      copied += static_cast<double>(elements(own));
      streams.push_back(&(stand_ins[streams.size()] = {tile.type, sizes, {0, 0, dense_strides(own, axis)}}));
    };
    const Tile result = {Type::kAbsent, sizes, {0, 0, dense_strides(sizes, axis)}};
    home ? add(*home, home->is_dense_along(axis)) : add(result, true);
    for (const Tile& input : inputs) add(input, fits(input, axis));
    return cost_of_runs(Nest(streams, axis)) + kPerLoneElement * copied;
  });
}

Tile Assembler::map(Operation operation, Type type, std::vector<Tile> inputs, const Tile* home, int64_t axis_length) {
  const Dims whole = inputs[0].sizes;
  if (elements(whole) == 0) return constant(type, 0, whole);
  // What every input repeats is computed once.
  Dims sizes = whole;
  for (int axis = 0; axis < sizes.size(); ++axis) {
    if (std::none_of(inputs.begin(), inputs.end(), [&](const Tile& each) { return each.varies(axis); }))
      sizes[axis] = 1;
  }
  if (sizes != whole) home = nullptr;
  for (Tile& input : inputs) input.sizes = sizes;
  const int inner = inner_axis_for(inputs, sizes, home);
  if (operation == Operation::kSelect && sizes[inner] > 1 && !inputs[0].varies(inner)) {
    Dims spread = without_repeats(inputs[0]).sizes;
    spread[inner] = sizes[inner];
    const Tile flags = scratch(Type::kBool, spread, inner);
    copy(flags, with_sizes(inputs[0], spread));
    inputs[0] = with_sizes(flags, sizes);
  }
  const Tile result = home && home->is_dense_along(inner) ? *home : scratch(type, sizes, inner);
  Streams streams = {&result};
  unsigned fixed = 0;
  for (Tile& input : inputs) {
    input = along(input, inner);
    fixed |= unsigned{sizes[inner] > 1 && !input.varies(inner)} << (streams.size() - 1);
    streams.push_back(&input);
  }
  const TileLoop loop = kernels().tile.map(operation, inputs.back().type, type, fixed);
  Instruction& made = code_.instructions.emplace_back(Nest(streams, inner, sizes[inner] == 1).instruction(loop));
  const bool is_whole_number = type == Type::kInt32 || type == Type::kInt64;
  made.may_fail = operation == Operation::kPositions || operation == Operation::kMod ||
                  (operation == Operation::kDiv && is_whole_number);
  made.block.axis_length = axis_length;
  return with_sizes(result, whole);
}

void Assembler::reduce(Update update, const Tile& target, Tile terms) {
  if (elements(terms.sizes) == 0) return;
  const int inner = cheapest_axis(terms.sizes, [&](int axis) {
    const bool has_vectors = terms.is_dense_along(axis) && fits(target, axis);
    return cost_of_runs(Nest({&target, &terms}, axis)) + !has_vectors * static_cast<double>(elements(terms.sizes));
  });
  if (terms.position_stride(inner) != 0) terms = along(terms, inner);
  code_.instructions.push_back(Nest({&target, &terms}, inner).instruction(kernels().tile.update(update, target.type)));
}

// Updates to one element must keep their order, so the loops keep theirs.
void Assembler::scatter(Update update, const Tile& target, Tile updates) {
  if (elements(updates.sizes) == 0) return;
  const int inner = cheapest_axis(updates.sizes, [](int) { return 0; });
  if (updates.position_stride(inner) != 0 && updates.sizes[inner] > 1) updates = along(updates, inner);
  scatters_.push_back(Nest({&target, &updates}, inner).in_order(kernels().tile.update(update, target.type)));
}

Tile Assembler::sum_in_lanes(const Tile& given) {
  const int last = given.sizes.size() - 1;
  Dims sizes = given.sizes;
  sizes[last] = 1;
  if (elements(given.sizes) == 0) return constant(given.type, 0, sizes);
  const Tile terms = given.is_dense_along(last) ? given : dense(given), sums = scratch(given.type, sizes, last);
  const Tile target = with_sizes(sums, given.sizes);
  code_.instructions.push_back(Nest({&target, &terms}, last, true).instruction(kernels().tile.sum_in_lanes));
  return sums;
}

Tile Assembler::on_host(const HostKernel& kernel, const Tile& given, const Dims& sizes, bool is_a_sum) {
  if (elements(given.sizes) == 0) return constant(given.type, 0, sizes);
  const Tile input = dense(given), result = scratch(given.type, sizes, sizes.size() - 1);
  // Both are dense, so they are a list of rows that each give one element.
  const int64_t per_item = elements(sizes, 1), length = elements(given.sizes) / elements(sizes);
  const Dims listed = {sizes[0], per_item, length};
  const Tile to = {given.type, listed, {result.data.store, 0, {per_item, 1, 0}}};
  const Tile from = {given.type, listed, {input.data.store, input.data.offset, {per_item * length, length, 1}}};
  Instruction& made = code_.instructions.emplace_back(Nest({&to, &from}, 2, true).instruction(nullptr));
  made.kernel = &kernel;
  made.type = given.type;
  made.is_a_sum = is_a_sum;
  return result;
}

void Assembler::drop_unread() {
  std::vector<bool> is_read(first_scratch_ + scratch_bytes_.size());
  std::vector<Instruction>& all = code_.instructions;
  for (auto each = all.rbegin(); each != all.rend(); ++each) {
    const int written = each->starts[0].base;
    if (written >= first_scratch_ && !is_read[written] && !each->may_fail) each->stream_count = 0;
    for_starts(*each, [&](int base, int64_t) { is_read[base] = true; });
  }
  all.erase(std::remove_if(all.begin(), all.end(), [](const Instruction& each) { return !each.stream_count; }),
            all.end());
}

// A store takes the memory of the same size that was freed last, which is still in the cache.
void Assembler::place_scratch() {
  constexpr int64_t kUnplaced = -1;
  std::vector<int> uses(scratch_bytes_.size());
  std::vector<int64_t> places(scratch_bytes_.size(), kUnplaced);
  std::map<int64_t, std::vector<int64_t>> unused;
  for (Instruction& each : code_.instructions) {
    for_starts(each, [&](int base, int64_t) { base >= first_scratch_ ? ++uses[base - first_scratch_] : 0; });
  }
  for (Instruction& each : code_.instructions) {
    // The written store comes first, so it never takes the memory of one that this instruction reads.
    for_starts(each, [&](int& base, int64_t& offset) {
      if (base < first_scratch_) return;
      const int store = std::exchange(base, kScratchBase) - first_scratch_;
      std::vector<int64_t>& spare = unused[scratch_bytes_[store]];
      if (places[store] == kUnplaced && spare.empty()) {
        if (code_.scratch_bytes > kMostScratchBytes) throw std::bad_alloc();
        places[store] = std::exchange(code_.scratch_bytes, code_.scratch_bytes + scratch_bytes_[store]);
      } else if (places[store] == kUnplaced) {
        places[store] = spare.back();
        spare.pop_back();
      }
      offset += places[store];
      if (--uses[store] == 0) spare.push_back(places[store]);
    });
  }
}

Code Assembler::finish() {
  std::move(scatters_.begin(), scatters_.end(), std::back_inserter(code_.instructions));
  drop_unread();
  place_scratch();
  code_.first_scatter = code_.instructions.size() - scatters_.size();
  for (const Instruction& each : code_.instructions) {
    int64_t count = each.block.rows * each.block.length;
    for (const Instruction::Outer& outer : each.outers) count *= outer.count;
    code_.bytes_per_tile = std::min(code_.bytes_per_tile + 8 * count, kMostScratchBytes);
  }
  return std::move(code_);
}

}  // namespace ascend::fusion
