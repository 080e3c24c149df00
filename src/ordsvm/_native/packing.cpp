// A copy of some rows in the form that passes read fastest.
//
// A column that mostly holds one value, as a one-hot column does whether z-scored or not, is that
// value plus a sparse column. The value goes into the centre, and only the other entries are kept.
#include <bit>
#include <cmath>

#include "rows.hpp"

namespace ordsvm {

// Each thread fills one of these, so no two share a cache line.
struct alignas(64) Rows::Entries {
    std::vector<double> values;
    std::vector<std::int32_t> columns;
};

Rows::Rows(const Rows& view, const In<double>& centre, const In<Index>& dense, Index n_threads)
    : n_rows(view.n_rows),
      n_columns(view.n_columns),
      stride(round_up(length(dense), kLanes)),
      size(stride),
      inner_columns_(n_columns, -1) {
    require(view.own_dense_.data() == nullptr && n_columns < INT32_MAX - kLanes,
            "a view is needed");
    require(length(centre) == n_columns, "each column needs a centre");
    require_below(dense, n_columns);
    for (Index at = 0; at < length(dense); ++at) {
        require(at == 0 || dense(at - 1) < dense(at), "the dense columns must rise");
        inner_columns_[dense(at)] = static_cast<std::int32_t>(at);
    }
    for (auto& column : inner_columns_) {
        if (column < 0) column = static_cast<std::int32_t>(size++);
    }

    const nb::gil_scoped_release released;
    own_dense_ = Buffer<double>(round_up(n_rows, kTile) * stride);
    std::fill(&own_dense_[n_rows * stride], &own_dense_[round_up(n_rows, kTile) * stride], 0.0);
    own_starts_ = Buffer<Index>(n_rows + 1);
    const Index parts = view.n_parts(n_columns);
    std::vector<Entries> entries(parts);
    parallel_for(parts, n_threads, [&](Index part) {
        const auto pack = view.stride > 0 ? &Rows::pack_dense : &Rows::pack_sparse;
        (this->*pack)(view, items(centre), items(dense), start_of(part, parts),
                      start_of(part + 1, parts), entries[part]);
    });
    if (size == stride) return;

    std::vector<Index> offsets{0};
    for (const Entries& part : entries) offsets.push_back(offsets.back() + std::ssize(part.values));
    own_starts_[n_rows] = n_entries = offsets.back();
    own_values_ = Buffer<double>(n_entries);
    own_columns_ = Buffer<std::int32_t>(n_entries);
    owners_ = Buffer<std::uint8_t>(n_entries);
    parallel_for(parts, n_threads, [&](Index part) {
        std::copy(entries[part].values.begin(), entries[part].values.end(),
                  &own_values_[offsets[part]]);
        std::copy(entries[part].columns.begin(), entries[part].columns.end(),
                  &own_columns_[offsets[part]]);
        for (Index i = start_of(part + 1, parts), end = offsets[part + 1];
             i-- > start_of(part, parts);) {
            own_starts_[i] += offsets[part];
            std::fill(&owners_[own_starts_[i]], &owners_[end],
                      static_cast<std::uint8_t>(i % kTile));
            end = own_starts_[i];
        }
    });
    doubles_ = own_values_.data();
    columns_ = own_columns_.data();
    starts_ = own_starts_.data();
}

// The view has centred its rows already, so that the common value of a sparse column is zero.
void Rows::pack_dense(const Rows& view, std::span<const double> /*centre*/,
                      std::span<const Index> dense, Index first, Index last, Entries& entries) {
    constexpr Index kWord = 64;  // So many columns' bits are gathered before any is tested.
    std::vector<std::uint64_t> is_sparse(round_up(n_columns, kWord) / kWord);
    for (Index j = 0; j < n_columns; ++j)
        is_sparse[j / kWord] |= std::uint64_t{inner_columns_[j] >= stride}
                                << static_cast<unsigned>(j % kWord);
    Reader reader(view);
    // A tile's entries are gathered here, where adding one needs no test of a vector's capacity.
    const Buffer<double> values(kTile * (size - stride));
    const Buffer<std::int32_t> columns(kTile * (size - stride));
    const Index n_dense = std::ssize(dense), width = n_columns, packed_width = stride;
    for (Index top = first; top < last; top += kTile) {
        const Tile tile = reader.tile(top);
        double* out = &own_dense_[top * stride];
        if (size == stride) {
            std::copy_n(tile.dense, tile.count * stride, out);
            continue;
        }
        const Index n_earlier = std::ssize(entries.values);
        Index count = 0;
        for (Index i = 0; i < tile.count; ++i, out += packed_width) {
            const double* row = tile.dense + i * tile.stride;
            if (packed_width > 0) store(out + packed_width - kLanes, Doubles{});
#pragma GCC unroll 4
            for (Index at = 0; at < n_dense; ++at) out[at] = row[dense[at]];
            own_starts_[top + i] = n_earlier + count;
            for (Index start = 0; start < width; start += kWord) {
                std::uint64_t bits = 0;
                for (Index j = start; j < std::min(start + kWord, width); j += kLanes) {
                    bits |= std::uint64_t{nonzero_lanes(load(row + j))}
                            << static_cast<unsigned>(j - start);
                }
                for (bits &= is_sparse[start / kWord]; bits != 0; bits &= bits - 1, ++count) {
                    const Index j = start + std::countr_zero(bits);
                    values[count] = row[j];
                    columns[count] = inner_columns_[j];
                }
            }
        }
        entries.values.insert(entries.values.end(), values.data(), values.data() + count);
        entries.columns.insert(entries.columns.end(), columns.data(), columns.data() + count);
    }
}

void Rows::pack_sparse(const Rows& view, std::span<const double> centre,
                       std::span<const Index> dense, Index first, Index last, Entries& entries) {
    std::vector<double> empty(stride);
    for (std::size_t at = 0; at < dense.size(); ++at) empty[at] = -centre[dense[at]];
    Reader reader(view);
    for (Index i = first; i < last; ++i) {
        const Tile row = reader.row(i);
        std::ranges::copy(empty, &own_dense_[i * stride]);
        own_starts_[i] = std::ssize(entries.values);
        for (Index at = 0; at < row.n_entries(); ++at) {
            const std::int32_t place = inner_columns_[row.columns[at]];
            if (place < stride) {
                own_dense_[i * stride + place] += row.values[at];
            } else {
                entries.values.push_back(row.values[at]);
                entries.columns.push_back(place);
            }
        }
    }
}

namespace {

// Boyer and Moore's vote finds each column's value that most rows hold, if there is one.
Buffer<double> majorities(const std::vector<double>& rows, Index n_columns) {
    auto leaders = Buffer<double>::zeros(n_columns);
    std::vector<double> votes(n_columns);
    for (Index start = 0; start < std::ssize(rows); start += n_columns) {
        for (Index j = 0; j < n_columns; ++j) {
            leaders[j] = votes[j] == 0 ? rows[start + j] : leaders[j];
            votes[j] += leaders[j] == rows[start + j] ? 1 : -1;
        }
    }
    return leaders;
}

// Returns the centre, the dense columns and the mean number of a row's other entries. Any layout
// gives the same optimum, so a few rows may decide it.
std::tuple<Out<double>, Out<Index>, double> dense_layout(const Values& X, const In<double>& costs,
                                                         double most_sparse) {
    constexpr Index kRowsLookedAt = 64, kAlwaysDense = 16, kDenseInCache = 32, kCached = 400'000;
    const bool is_float = X.dtype() == nb::dtype<float>();
    require(is_float || X.dtype() == nb::dtype<double>(), "the values must be float32 or float64");
    require(X.ndim() == 2 && length(X) == length(costs), "each row needs a cost");
    const Index n = length(X), d = length(X, 1);
    std::vector<double> sample;  // It leaves out rows without a cost, which may be wild.
    for (Index i = 0; i < n; i += 1 + (costs(i) > 0 ? n / kRowsLookedAt : 0)) {
        const auto append = [&](const auto* all) {
            sample.insert(sample.end(), all + i * d, all + (i + 1) * d);
        };
        if (costs(i) > 0 && is_float) {
            append(static_cast<const float*>(X.data()));
        } else if (costs(i) > 0) {
            append(static_cast<const double*>(X.data()));
        }
    }
    auto centre = majorities(sample, d);
    std::vector<double> n_uncommon(d), sums(d);
    for (Index start = 0; start < std::ssize(sample); start += d) {
        for (Index j = 0; j < d; ++j) {
            n_uncommon[j] += sample[start + j] != centre[j] ? 1 : 0;
            sums[j] += sample[start + j] - centre[j];
        }
    }
    const auto count =
        static_cast<double>(std::max(std::ssize(sample) / std::max(d, Index{1}), Index{1}));
    // In narrow rows the zeros cost less than finding the other entries would.
    const bool is_narrow = d <= (n * d <= kCached ? kDenseInCache : kAlwaysDense);
    Buffer<Index> dense(d);
    Index width = 0;
    double sparse_per_row = 0;
    for (Index j = 0; j < d; ++j) {
        if (is_narrow || n_uncommon[j] > most_sparse * count) {
            centre[j] += sums[j] / count;
            dense[width++] = j;
        } else {
            sparse_per_row += n_uncommon[j] / count;
        }
    }
    return {centre.array(d), dense.array(width), sparse_per_row};
}

// Returns the means, with the sample's median in place of any that a far value has dragged away.
// Measured from such a mean a column is all but constant, and its Hessian loses every digit.
Out<double> robust_centre(const In<double>& means, const In<double, 2>& sample) {
    // A mean is too far from the median beyond so many widths of the middle three quarters.
    constexpr double kFar = 100;
    const Index n = length(sample), d = length(means), trimmed = n / 8;
    require(n > 0 && length(sample, 1) == d, "each column needs a mean and some values");
    Buffer<double> centre(d);
    std::vector<double> column(n);
    for (Index j = 0; j < d; ++j) {
        const double mean = centre[j] = means(j);
        Index n_below = 0, n_above = 0;
        for (Index i = 0; i < n; ++i) {
            column[i] = sample(i, j);
            n_below += column[i] <= mean ? 1 : 0;
            n_above += column[i] >= mean ? 1 : 0;
        }
        // Most means lie amid the values, which spares sorting them. NaN cannot be sorted.
        if (std::min(n_below, n_above) > trimmed) continue;
        if (std::ranges::any_of(column, [](double x) { return std::isnan(x); })) continue;
        std::ranges::sort(column);
        const double median = column[n / 2], width = column[n - 1 - trimmed] - column[trimmed];
        if (width > 0 && std::abs(mean - median) > kFar * width) centre[j] = median;
    }
    return centre.array(d);
}

// Costs that are zero for all but about `wanted` rows, and give nearly the same Hessian. A row is
// kept in proportion to its share of the columns' sums of squares, which stands in for its
// leverage. So outliers and the rows of a rare category are all kept.
Out<double> importance_sample(const Rows& rows, const In<double>& costs, double wanted,
                              Index n_threads) {
    const Index n = rows.n_rows, parts = rows.n_parts(0);
    require(length(costs) == n, "each row needs a cost");
    Buffer<double> shares(n + kTile);
    without_gil([&] {
        // Visits each tile with its values squared, so that its products give sums of squares.
        const auto for_each_squared_tile = [&](Index part, const auto& visit) {
            Rows::Reader reader(rows);
            const Buffer<double> dense(kTile * rows.stride);
            std::vector<double> values;
            for (Index i = rows.start_of(part, parts); i < rows.start_of(part + 1, parts);
                 i += kTile) {
                Tile tile = reader.tile(i);
                values.resize(tile.n_entries());
                const auto square = [](double x) { return x * x; };
                std::transform(tile.dense, tile.dense + kTile * rows.stride, dense.data(), square);
                std::transform(tile.values, tile.values + values.size(), values.data(), square);
                tile.dense = dense.data();
                tile.values = values.data();
                visit(i, tile);
            }
        };
        const auto scales = rows.summed(parts, rows.size, n_threads, [&](Index part, double* sums) {
            for_each_squared_tile(part, [&](Index /*first*/, const Tile& tile) {
                std::array<double, kTile> ones{};
                std::fill_n(ones.begin(), tile.count, 1.0);
                tile.add(ones.data(), sums);
            });
        });
        for (Index j = 0; j < rows.size; ++j) scales[j] = scales[j] > 0 ? 1 / scales[j] : 0;
        // The thresholds need ordinary rows too.
        const double least_share =
            0.5 * static_cast<double>(rows.n_columns) / static_cast<double>(n);
        const auto sum = rows.summed(parts, 1, n_threads, [&](Index part, double* running) {
            for_each_squared_tile(part, [&](Index first, const Tile& tile) {
                tile.dots(scales.data(), &shares[first]);
                double of_tile = 0;
#pragma omp simd reduction(+ : of_tile)
                for (Index i = first; i < first + tile.count; ++i) {
                    shares[i] = (shares[i] + least_share) * costs(i);
                    of_tile += shares[i];
                }
                *running += of_tile;
            });
        });
        const double rate = wanted / sum[0];
        // Multiples of the golden ratio serve as random draws, and spread evenly over [0, 1).
        std::uint32_t multiple = 0;
        for (Index first = 0; first < n; first += kTile) {
            std::array<double, kTile> draws;
            for (double& draw : draws) {
                draw = static_cast<std::int32_t>(multiple >> 1U) * 0x1p-31;
                multiple += 2654435769U;
            }
            std::array<Doubles, kTileRegisters> row_costs;
            read_registers(costs.data(), first, n, row_costs);
            for (Index r = 0; r < kTileRegisters; ++r) {
                double* at = &shares[first + r * kLanes];
                const Doubles chance = least(load(at) * rate, splat(1.0));
                store(at, load(&draws[r * kLanes]) < chance ? row_costs[r] / chance : Doubles{});
            }
        }
    });
    return shares.array(n);
}

}  // namespace

void bind_packing(nb::module_& module) {
    module.def("dense_layout", dense_layout).def("robust_centre", robust_centre);
    module.def("importance_sample", importance_sample);
}

}  // namespace ordsvm
