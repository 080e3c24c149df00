// The one matrix that linear solvers see. Each row is a dense part and a list of sparse entries.
//
// A view of a dense array has only the first, and centres it as it is read. A view of a CSR matrix
// has only the second. A packed copy has both: see packing.cpp. Inside, the dense columns come
// first and are padded to whole registers; `in_inner_order` and `inner_column` translate.
#pragma once

#include "arrays.hpp"
#include "threads.hpp"

namespace ordsvm {

constexpr Index kTile = 32;  // So many rows stay in the nearest cache between two readings.
constexpr Index kTileRegisters = kTile / kLanes;

// The values of a matrix in single or double precision, which are never copied.
using Values = nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>;

// Consecutive rows. Row i owns the entries from starts[i] − starts[0] on.
struct Tile {
    Index count = 0, stride = 0;
    const double* dense = nullptr;
    const Index* starts = nullptr;
    const std::int32_t* columns = nullptr;
    const double* values = nullptr;
    // Each entry's row. It is given where rows are too short to loop over one by one.
    const std::uint8_t* owners = nullptr;

    [[nodiscard]] Index n_entries() const {
        return starts == nullptr ? 0 : starts[count] - starts[0];
    }

    // For a whole tile, whose dense part is padded to kTile rows.
    void dots(const double* vector, double* scores) const;  // scores = X vector
    void add(const double* factors, double* vector) const;  // vector += Xᵀ factors

    // For a tile of one row.
    [[nodiscard]] double dot(const double* vector) const;
    [[nodiscard]] double square() const;
    void add(double factor, double* vector) const;
    void add_squares(double factor, double* vector) const;
};

class Rows {
  public:
    Rows(const Values& dense, const In<double>& centre);
    Rows(const Values& values, const In<std::int32_t>& columns, const In<Index>& starts,
         Index width);
    // A packed copy of a view. `dense` lists the columns to keep whole; the others mostly hold
    // `centre`.
    Rows(const Rows& view, const In<double>& centre, const In<Index>& dense, Index n_threads);

    // One thread's way to the rows. What it returns holds until its next call.
    class Reader {
      public:
        explicit Reader(const Rows& rows) : rows_(rows) {}
        Tile tile(Index first);
        Tile row(Index i);

      private:
        Tile read(Index first, Index count, Index room, bool is_readable);
        const Rows& rows_;
        Buffer<double> dense_;
        Index n_held_ = 0;  // `dense_` has room for so many rows.
        std::vector<double> values_;
    };

    // Fetching a sparse row takes two trips to memory: one for its start, and then for its entries.
    void prefetch_start(Index i) const {
        if (starts_ != nullptr) __builtin_prefetch(starts_ + i);
    }
    void prefetch(Index i) const;
    // Returns where a column of the caller's lies in the inner order.
    [[nodiscard]] Index inner_column(Index column) const {
        return inner_columns_.empty() ? column : inner_columns_[column];
    }
    // Returns a copy of a vector in the inner order, with zeros as padding.
    [[nodiscard]] Buffer<double> in_inner_order(const double* vector) const;
    // Into how many parts to cut a job with this much work in each row beside reading it.
    [[nodiscard]] Index n_parts(Index work_per_row) const;
    [[nodiscard]] Index start_of(Index part, Index n_parts) const;

    // Adds up, over the parts, the `n_sums` values that add(part, sums) leaves. The parts depend on
    // the size alone, so the result is the same on any number of threads.
    template <class Add>
    [[nodiscard]] Buffer<double> summed(Index parts, Index n_sums, Index n_threads,
                                        const Add& add) const {
        std::vector<Buffer<double>> sums(parts);
        parallel_for(parts, n_threads, [&](Index part) {
            sums[part] = Buffer<double>::zeros(n_sums);
            add(part, sums[part].data());
        });
        for (Index part = 1; part < parts; ++part) {
            for (Index at = 0; at < n_sums; ++at) sums[0][at] += sums[part][at];
        }
        return std::move(sums[0]);
    }

    Index n_rows = 0, n_columns = 0;
    Index stride = 0;  // The padded width of the dense part.
    Index size = 0;    // The length of a vector in the inner order.
    Index n_entries = 0;

  private:
    struct Entries;
    void set_values(const Values& values);
    void pack_dense(const Rows& view, std::span<const double> centre, std::span<const Index> dense,
                    Index first, Index last, Entries& entries);
    void pack_sparse(const Rows& view, std::span<const double> centre, std::span<const Index> dense,
                     Index first, Index last, Entries& entries);

    Values source_;  // These three keep alive what a view reads.
    In<std::int32_t> source_columns_;
    In<Index> source_starts_;
    const double* doubles_ = nullptr;
    const float* floats_ = nullptr;
    const std::int32_t* columns_ = nullptr;
    const Index* starts_ = nullptr;
    Buffer<double> centre_;
    // Whether a view's dense rows can be read in place, with no centring, widening or padding.
    bool is_readable_ = false;

    // Only a packed copy has the rest.
    std::vector<std::int32_t> inner_columns_;
    Buffer<double> own_dense_, own_values_;
    Buffer<std::int32_t> own_columns_;
    Buffer<Index> own_starts_;
    Buffer<std::uint8_t> owners_;
};

// Reads a tile of `count` values, from `first` on. Past the end they are zero.
template <class T>
void read_registers(const T* values, Index first, Index count,
                    std::array<Doubles, kTileRegisters>& registers) {
    std::array<T, kTile> padded;
    const T* from = values + first;
    if (count - first < kTile) {
        padded.fill(0);
        std::copy_n(from, count - first, padded.begin());
        from = padded.data();
    }
    unrolled<kTileRegisters>([&](Index r) {
        // GCC converts a whole register in one instruction only when it is written lane by lane.
        Doubles converted{};
        unrolled<kLanes>([&](Index lane) { converted[lane] = from[r * kLanes + lane]; });
        registers[r] = converted;
    });
}

// Each row's rank and cost, which loops read a register at a time. Past the end the cost is zero.
struct Labels {
    Labels(const In<std::int32_t>& given_ranks, const In<double>& given_costs, Index n_rows)
        : ranks(given_ranks.data()), costs(given_costs.data()), count(n_rows) {
        require(length(given_ranks) == count && length(given_costs) == count,
                "each row needs a rank and a cost");
    }
    [[nodiscard]] Doubles ranks_at(Index i) const { return load_doubles(ranks + i, count - i); }
    [[nodiscard]] Doubles costs_at(Index i) const { return load_doubles(costs + i, count - i); }
    void read_tile(Index first, std::array<Doubles, kTileRegisters>& tile_ranks,
                   std::array<Doubles, kTileRegisters>& tile_costs) const {
        read_registers(ranks, first, count, tile_ranks);
        read_registers(costs, first, count, tile_costs);
    }

    const std::int32_t* ranks;
    const double* costs;
    Index count;
};

// One pass: for each tile, `slopes(first, scores, factors, sums)` turns the rows' scores into the
// loss's slopes, and Xᵀ times those is summed. Returns that gradient, then the `n_sums` totals.
template <class Slopes>
Buffer<double> sweep(const Rows& rows, const double* coef, Index n_sums, Index work_per_row,
                     Index n_threads, const Slopes& slopes) {
    const Buffer<double> inner = rows.in_inner_order(coef);
    const Index parts = rows.n_parts(work_per_row), size = round_up(rows.size, kLanes);
    const auto sums =
        rows.summed(parts, size + n_sums * kLanes, n_threads, [&](Index part, double* part_sums) {
            Rows::Reader reader(rows);
            alignas(64) std::array<double, kTile> scores{}, factors{};
            const Index last = rows.start_of(part + 1, parts);
            for (Index first = rows.start_of(part, parts); first < last; first += kTile) {
                const Tile tile = reader.tile(first);
                tile.dots(inner.data(), scores.data());
                slopes(first, scores.data(), factors.data(), part_sums + size);
                tile.add(factors.data(), part_sums);
            }
        });
    Buffer<double> result(rows.n_columns + n_sums);
    for (Index j = 0; j < rows.n_columns; ++j) result[j] = sums[rows.inner_column(j)];
    for (Index at = 0; at < n_sums; ++at) {
        result[rows.n_columns + at] = total(load(&sums[size + at * kLanes]));
    }
    return result;
}

}  // namespace ordsvm
