// Views of a matrix, and its products with vectors.
#include "rows.hpp"

namespace ordsvm {
namespace {

constexpr Index kWorkOfAPart = 40'000;  // Fewer entries are not worth a second thread.
constexpr Index kMostParts = 8;
// Bytes to prefetch ahead, since the hardware alone would leave memory idle while we compute.
constexpr Index kReadAhead = 4096;

template <class T>
void centre_row(const T* row, const double* centre, Index width, double* out) {
    if (width < kLanes) {
        for (Index j = 0; j < width; ++j) out[j] = row[j] - centre[j];
        return;
    }
    for (Index start = 0; start < width; start += kLanes) {
        const Index j = std::min(start, width - kLanes);  // The last register overlaps.
        // As an integer the address may lie past the array, which a prefetch allows.
        const auto ahead = reinterpret_cast<std::uintptr_t>(row + j) + kReadAhead;
        __builtin_prefetch(reinterpret_cast<const void*>(ahead));  // NOLINT(*-int-to-ptr)
        store(out + j, load_doubles(row + j) - load(centre + j));
    }
}

// Calls work(stride). A narrow stride is passed as a constant, so that loops over a row unroll.
template <Index Registers = 1, class Work>
void with_stride(Index stride, const Work& work) {
    constexpr Index kMostUnrolled = 6;
    if constexpr (Registers > kMostUnrolled) {
        work(stride);
    } else if (stride == Registers * kLanes) {
        work(std::integral_constant<Index, Registers * kLanes>());
    } else {
        with_stride<Registers + 1>(stride, work);
    }
}

template <class Stride>
void dense_dots(const double* __restrict dense, Stride stride, const double* __restrict vector,
                double* __restrict scores) {
    for (Index first = 0; first < kTile; first += kLanes) {
        std::array<Doubles, kLanes> sums{};
        for (Index j = 0; j < stride; j += kLanes) {
            const Doubles part = load(vector + j);
#pragma GCC unroll 8
            for (Index r = 0; r < kLanes; ++r)
                sums[r] += part * load(dense + (first + r) * stride + j);
        }
        store(scores + first, totals(sums.data()));
    }
}

template <class Stride>
void dense_add(const double* __restrict dense, Stride stride, const double* __restrict factors,
               double* __restrict vector) {
    constexpr Index kAtOnce = 8;
    for (Index first = 0; stride > 0 && first < kTile; first += kAtOnce) {
        std::array<Doubles, kAtOnce> row_factors;
        unrolled<kAtOnce>([&](Index r) { row_factors[r] = splat(factors[first + r]); });
        for (Index j = 0; j < stride; j += kLanes) {
            std::array<Doubles, 2> sums{};
#pragma GCC unroll 8
            for (Index r = 0; r < kAtOnce; ++r)
                sums[r % 2] += row_factors[r] * load(dense + (first + r) * stride + j);
            add_to(vector + j, sums[0] + sums[1]);
        }
    }
}

// Four sums, so that no addition waits for the last. Gathering a register would be slower.
double sparse_dot(const double* values, const std::int32_t* columns, Index count,
                  const double* vector) {
    std::array<double, 4> sums{};
    Index at = 0;
    for (; at + 4 <= count; at += 4)
        unrolled<4>([&](Index r) { sums[r] += values[at + r] * vector[columns[at + r]]; });
    for (; at < count; ++at) sums[0] += values[at] * vector[columns[at]];
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

template <class T>
void prefetch_all(const T* items, Index first, Index last) {
    constexpr Index kInALine = 64 / sizeof(T);
    // A run seldom starts where a cache line does, so its last item may be on one more line.
    for (Index at = first; at < last + kInALine - 1 && first < last; at += kInALine) {
        __builtin_prefetch(items + std::min(at, last - 1));
        asm volatile("");  // Without this, GCC sees a loop with no effect and deletes it.
    }
}

}  // namespace

void Tile::dots(const double* vector, double* scores) const {
    with_stride(stride, [&](auto width) { dense_dots(dense, width, vector, scores); });
    if (owners != nullptr) {
        const Index n = n_entries();
        for (Index at = 0; at < n; ++at) scores[owners[at]] += values[at] * vector[columns[at]];
        return;
    }
    for (Index i = 0; starts != nullptr && i < count; ++i) {
        const Index first = starts[i] - starts[0];
        scores[i] += sparse_dot(values + first, columns + first, starts[i + 1] - starts[i], vector);
    }
}

void Tile::add(const double* factors, double* vector) const {
    with_stride(stride, [&](auto width) { dense_add(dense, width, factors, vector); });
    if (owners != nullptr) {
        const Index n = n_entries();
        for (Index at = 0; at < n; ++at) vector[columns[at]] += factors[owners[at]] * values[at];
        return;
    }
    for (Index i = 0; starts != nullptr && i < count; ++i) {
        const double factor = factors[i];
        const Index last = factor == 0 ? 0 : starts[i + 1] - starts[0];
        for (Index at = starts[i] - starts[0]; at < last; ++at)
            vector[columns[at]] += factor * values[at];
    }
}

double Tile::dot(const double* vector) const {
    Doubles sums{};
    for (Index j = 0; j < stride; j += kLanes) sums += load(dense + j) * load(vector + j);
    return total(sums) + sparse_dot(values, columns, n_entries(), vector);
}

double Tile::square() const {
    double sum = 0;
    const Index n = n_entries();
#pragma omp simd reduction(+ : sum)
    for (Index j = 0; j < stride; ++j) sum += dense[j] * dense[j];
#pragma omp simd reduction(+ : sum)
    for (Index at = 0; at < n; ++at) sum += values[at] * values[at];
    return sum;
}

void Tile::add(double factor, double* vector) const {
    for (Index j = 0; j < stride; j += kLanes) add_to(vector + j, factor * load(dense + j));
    const Index n = n_entries();
#pragma GCC unroll 4
    for (Index at = 0; at < n; ++at) vector[columns[at]] += factor * values[at];
}

void Tile::add_squares(double factor, double* vector) const {
    for (Index j = 0; j < stride; j += kLanes)
        add_to(vector + j, factor * load(dense + j) * load(dense + j));
    for (Index at = 0; at < n_entries(); ++at)
        vector[columns[at]] += factor * values[at] * values[at];
}

Rows::Rows(const Values& dense, const In<double>& centre) {
    require(dense.ndim() == 2 && length(dense, 1) == length(centre), "each column needs a centre");
    set_values(dense);
    n_rows = length(dense);
    n_columns = length(centre);
    size = stride = round_up(n_columns, kLanes);
    centre_ = in_inner_order(centre.data());
    const auto all = items(centre);
    is_readable_ = doubles_ != nullptr && stride == n_columns &&
                   std::ranges::all_of(all, [](double x) { return x == 0; });
}

Rows::Rows(const Values& values, const In<std::int32_t>& columns, const In<Index>& starts,
           Index width)
    : n_rows(length(starts) - 1),
      n_columns(width),
      size(width),
      n_entries(length(columns)),
      source_columns_(columns),
      source_starts_(starts),
      columns_(columns.data()),
      starts_(starts.data()) {
    require(values.ndim() == 1 && length(values) == n_entries, "each value needs a column");
    require(width >= 0 && width <= INT32_MAX, "there are too many columns");
    require_starts(starts, n_entries);
    require_below(columns, width);
    set_values(values);
}

void Rows::set_values(const Values& values) {
    source_ = values;
    if (values.dtype() == nb::dtype<float>()) {
        floats_ = static_cast<const float*>(values.data());
    } else {
        require(values.dtype() == nb::dtype<double>(), "the values must be float32 or float64");
        doubles_ = static_cast<const double*>(values.data());
    }
}

Tile Rows::Reader::tile(Index first) {
    const Index count = std::min(kTile, rows_.n_rows - first);
    return read(first, count, kTile, rows_.is_readable_ && count == kTile);
}

Tile Rows::Reader::row(Index i) { return read(i, 1, 1, rows_.is_readable_); }

inline Tile Rows::Reader::read(Index first, Index count, Index room, bool is_readable) {
    const Rows& rows = rows_;
    const Index stride = rows.stride, width = rows.n_columns;
    Tile tile{count, stride};
    if (rows.own_dense_.data() != nullptr) {
        tile.dense = &rows.own_dense_[first * stride];
    } else if (is_readable) {
        tile.dense = rows.doubles_ + first * stride;
    } else if (stride > 0) {
        // A short tile leaves earlier rows behind it. They are finite, and their factors are zero.
        if (n_held_ < room) {
            dense_ = Buffer<double>::zeros(room * stride);
            n_held_ = room;
        }
        tile.dense = dense_.data();
        for (Index i = 0; i < count; ++i) {
            double* out = &dense_[i * stride];
            const Index at = (first + i) * width;
            if (rows.floats_ != nullptr) {
                centre_row(rows.floats_ + at, rows.centre_.data(), width, out);
            } else {
                centre_row(rows.doubles_ + at, rows.centre_.data(), width, out);
            }
        }
    }
    if (rows.n_entries == 0) return tile;
    const Index start = rows.starts_[first];
    tile.starts = rows.starts_ + first;
    tile.columns = rows.columns_ + start;
    if (rows.owners_.data() != nullptr) tile.owners = &rows.owners_[start];
    if (rows.floats_ != nullptr)
        values_.assign(rows.floats_ + start, rows.floats_ + tile.starts[count]);
    tile.values = rows.floats_ != nullptr ? values_.data() : rows.doubles_ + start;
    return tile;
}

void Rows::prefetch(Index i) const {
    const bool is_dense = n_entries == 0;
    if (own_dense_.data() != nullptr || (is_dense && stride == 0)) return;
    const Index first = is_dense ? i * n_columns : starts_[i];
    const Index last = is_dense ? first + n_columns : starts_[i + 1];
    if (doubles_ != nullptr) prefetch_all(doubles_, first, last);
    if (floats_ != nullptr) prefetch_all(floats_, first, last);
    if (!is_dense) prefetch_all(columns_, first, last);
}

Buffer<double> Rows::in_inner_order(const double* vector) const {
    auto result = Buffer<double>::zeros(size);
    for (Index j = 0; j < n_columns; ++j) result[inner_column(j)] = vector[j];
    return result;
}

Index Rows::n_parts(Index work_per_row) const {
    const Index work = n_rows * (stride + work_per_row) + 4 * n_entries;
    const Index wanted = std::min(work / std::max(kWorkOfAPart, 16 * size), kMostParts);
    return std::max(wanted / 2 * 2, Index{1});
}

Index Rows::start_of(Index part, Index n_parts) const {
    return std::min(round_up(n_rows * part / n_parts, kTile), n_rows);
}

namespace {

Buffer<double> checked_in_inner_order(const Rows& rows, const In<double>& vector) {
    require(length(vector) == rows.n_columns, "the vector needs a value for each column");
    return rows.in_inner_order(vector.data());
}

Out<double> times(const Rows& rows, const In<double>& vector, Index n_threads) {
    const Buffer<double> inner = checked_in_inner_order(rows, vector);
    Buffer<double> scores(rows.n_rows + kTile);
    const Index parts = rows.n_parts(0);
    without_gil([&] {
        parallel_for(parts, n_threads, [&](Index part) {
            Rows::Reader reader(rows);
            for (Index i = rows.start_of(part, parts); i < rows.start_of(part + 1, parts);
                 i += kTile) {
                reader.tile(i).dots(inner.data(), &scores[i]);
            }
        });
    });
    return scores.array(rows.n_rows);
}

// Sums, over the chosen rows, what add(row, at, sums) puts into `count` vectors.
template <class Add>
Out<double> over_chosen(const Rows& rows, const In<Index>& chosen, Index n_weights, Index count,
                        Index n_threads, const Add& add) {
    require_below(chosen, rows.n_rows);
    const Index n = length(chosen), parts = std::min(rows.n_parts(0), Index{2});
    require(n_weights == n, "each chosen row needs its weights");
    Buffer<double> result(count * rows.n_columns);
    without_gil([&] {
        const auto sums =
            rows.summed(parts, count * rows.size, n_threads, [&](Index part, double* part_sums) {
                Rows::Reader reader(rows);
                for (Index at = n * part / parts; at < n * (part + 1) / parts; ++at) {
                    add(reader.row(chosen(at)), at, part_sums);
                }
            });
        for (Index k = 0; k < count; ++k) {
            for (Index j = 0; j < rows.n_columns; ++j) {
                result[k * rows.n_columns + j] = sums[k * rows.size + rows.inner_column(j)];
            }
        }
    });
    return result.array(count, rows.n_columns);
}

// Returns tableᵀ X, where X is the chosen rows.
Out<double> combined(const Rows& rows, const In<Index>& chosen, const In<double, 2>& table,
                     Index n_threads) {
    const Index count = length(table, 1);
    return over_chosen(rows, chosen, length(table), count, n_threads,
                       [&](const Tile& row, Index at, double* sums) {
                           for (Index k = 0; k < count; ++k) {
                               if (table(at, k) != 0) row.add(table(at, k), sums + k * rows.size);
                           }
                       });
}

// Returns the diagonal of Xᵀ diag(weights) X.
Out<double> gram_diagonal(const Rows& rows, const In<Index>& chosen, const In<double>& weights,
                          Index n_threads) {
    return over_chosen(
        rows, chosen, length(weights), 1, n_threads,
        [&](const Tile& row, Index at, double* sums) { row.add_squares(weights(at), sums); });
}

// Returns Xᵀ diag(weights) X times the vector.
Out<double> gram_times(const Rows& rows, const In<Index>& chosen, const In<double>& weights,
                       const In<double>& vector, Index n_threads) {
    const Buffer<double> inner = checked_in_inner_order(rows, vector);
    return over_chosen(rows, chosen, length(weights), 1, n_threads,
                       [&](const Tile& row, Index at, double* sums) {
                           row.add(weights(at) * row.dot(inner.data()), sums);
                       });
}

Out<double> row_squares(const Rows& rows) {
    Buffer<double> result(rows.n_rows);
    Rows::Reader reader(rows);
    for (Index i = 0; i < rows.n_rows; ++i) result[i] = reader.row(i).square();
    return result.array(rows.n_rows);
}

}  // namespace

void bind_rows(const nb::module_& module) {
    nb::class_<Rows>(module, "Rows")
        .def(nb::init<const Values&, const In<double>&>())
        .def(nb::init<const Values&, const In<std::int32_t>&, const In<Index>&, Index>())
        .def(nb::init<const Rows&, const In<double>&, const In<Index>&, Index>())
        .def_ro("n_columns", &Rows::n_columns)
        .def("times", times)
        .def("combined", combined)
        .def("gram_diagonal", gram_diagonal)
        .def("gram_times", gram_times)
        .def("squares", row_squares);
}

}  // namespace ordsvm
