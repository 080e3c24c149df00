// The Hessian of a threshold model from a table of curvatures, as hessians.py defines it.
#include "rows.hpp"

namespace ordsvm {
namespace {

constexpr Index kAtOnce = 4;  // So many rows of the product stay in registers.
// So many rows of X are multiplied at once. A power of two would crowd the cache.
constexpr Index kBatch = 100;

// Where a batch keeps a row's column j: in panels one register wide, which are read in order.
constexpr Index in_batch(Index j) { return j / kLanes * kBatch * kLanes + j % kLanes; }

// Adds kAtOnce rows by `Width` registers of weightedᵀ plain to the sums.
template <Index Width>
void add_corner(const double* weighted, const double* plain, Index count, double* sums,
                Index stride) {
    std::array<Doubles, kAtOnce * Width> corner{};
    for (Index i = 0; i < count; ++i, weighted += kLanes, plain += kLanes) {
#pragma GCC unroll 16
        for (Index at = 0; at < kAtOnce * Width; ++at)
            corner[at] +=
                weighted[in_batch(at / Width)] * load(plain + in_batch(at % Width * kLanes));
    }
#pragma GCC unroll 16
    for (Index at = 0; at < kAtOnce * Width; ++at)
        add_to(sums + at / Width * stride + at % Width * kLanes, corner[at]);
}

// Dense columns meet in registers, and sparse entries one by one. A *weighted* row is its dense
// part times its weight, and then its line of the table.
class Products {
  public:
    Products(const Rows& rows, Index n_extra)
        : stride_(rows.stride),
          n_sparse_(rows.size - rows.stride),
          n_extra_(n_extra),
          height_(round_up(stride_ + n_extra, std::max(kLanes, kAtOnce))) {}

    // The sums are three blocks: weighted × dense, on and below the diagonal; sparse × weighted;
    // and sparse × sparse, in either triangle. Then come the table's totals.
    [[nodiscard]] Index mixed() const { return height_ * stride_; }
    [[nodiscard]] Index sparse() const { return mixed() + n_sparse_ * height_; }
    [[nodiscard]] Index totals() const { return sparse() + n_sparse_ * n_sparse_; }
    [[nodiscard]] Index n_sums() const { return totals() + round_up(n_extra_, kLanes); }

    void add(const Rows& rows, std::span<const Index> chosen, const double* table,
             Index n_boundaries, double* sums) const {
        Rows::Reader reader(rows);
        const auto weighted = Buffer<double>::zeros(kBatch * height_);
        const Buffer<double> plain(kBatch * stride_);
        const double* const table_end = table + std::ssize(chosen) * n_extra_;
        Doubles lanes{};
        for (Index lane = 0; lane < kLanes; ++lane) lanes[lane] = static_cast<double>(lane);
        for (Index start = 0; start < std::ssize(chosen); start += kBatch) {
            const Index count = std::min(kBatch, std::ssize(chosen) - start);
            for (Index at = 0; at < count; ++at, table += n_extra_) {
                const Tile row = reader.row(chosen[start + at]);
                double* weighted_row = &weighted[at * kLanes];
                Doubles weights{};
                for (Index k = 0; k < n_extra_; k += kLanes) {
                    const Doubles read = load_doubles(table + k, table_end - table - k);
                    const Doubles line =
                        lanes < static_cast<double>(n_extra_ - k) ? read : Doubles{};
                    store(weighted_row + (stride_ + k) * kBatch, line);
                    add_to(sums + totals() + k, line);
                    weights += lanes < static_cast<double>(n_boundaries - k) ? line : Doubles{};
                }
                const double weight = total(weights);
                for (Index j = 0; j < stride_; j += kLanes) {
                    store(weighted_row + j * kBatch, weight * load(row.dense + j));
                    store(&plain[at * kLanes + j * kBatch], load(row.dense + j));
                }
                if (n_sparse_ > 0) add_entries(row, weight, weighted_row, sums);
            }
            add_dense(weighted.data(), plain.data(), count, sums);
        }
    }

    // Writes the products of one inner column with all of them. If `column` lies beyond the last,
    // it stands for a column of the table.
    void line_of(const double* sums, Index column, double* line) const {
        const double *with_weighted = sums + mixed(), *with_sparse = sums + sparse();
        if (column >= stride_ && column < stride_ + n_sparse_) {
            const Index i = column - stride_;
            std::copy_n(with_weighted + i * height_, stride_, line);
            for (Index j = 0; j < n_sparse_; ++j)
                line[stride_ + j] = with_sparse[i * n_sparse_ + j] + with_sparse[j * n_sparse_ + i];
            line[column] = with_sparse[i * n_sparse_ + i];
            return;
        }
        const Index i = column < stride_ ? column : column - n_sparse_;
        std::copy_n(sums + i * stride_, std::min(i + 1, stride_), line);
        for (Index j = i + 1; j < stride_; ++j) line[j] = sums[j * stride_ + i];
        for (Index j = 0; j < n_sparse_; ++j) line[stride_ + j] = with_weighted[j * height_ + i];
    }

  private:
    void add_entries(const Tile& row, double weight, const double* weighted, double* sums) const {
        const Index n = row.n_entries();
        for (Index first = 0; first < n; ++first) {
            const double value = row.values[first];
            const Index column = row.columns[first] - stride_;
            double* with_weighted = sums + mixed() + column * height_;
            for (Index j = 0; j < height_; j += kLanes)
                add_to(with_weighted + j, value * load(weighted + j * kBatch));
            double* with_sparse = sums + sparse() + column * n_sparse_ - stride_;
            const double factor = weight * value;
            for (Index second = first; second < n; ++second)
                with_sparse[row.columns[second]] += factor * row.values[second];
        }
    }

    void add_dense(const double* weighted, const double* plain, Index count, double* sums) const {
        for (Index left = 0; left < stride_; left += 3 * kLanes) {
            for (Index top = left / kAtOnce * kAtOnce; top < stride_ + n_extra_; top += kAtOnce) {
                const Index width =
                    (std::min(round_up(top + kAtOnce, kLanes), stride_) - left) / kLanes;
                const auto corner = width == 1   ? add_corner<1>
                                    : width == 2 ? add_corner<2>
                                                 : add_corner<3>;
                corner(weighted + in_batch(top), plain + in_batch(left), count,
                       sums + top * stride_ + left, stride_);
            }
        }
    }

    Index stride_, n_sparse_, n_extra_, height_;
};

// [XᵀDX, −Xᵀ table; −tableᵀ X, diag(the table's column sums)], where X is the chosen rows and D
// sums the table's first `n_boundaries` columns.
Out<double> hessian(const Rows& rows, const In<Index>& chosen, const In<double, 2>& table,
                    Index n_boundaries, Index n_threads) {
    require_below(chosen, rows.n_rows);
    const Index n = length(chosen), d = rows.n_columns, order = d + length(table, 1);
    require(length(table) == n, "each chosen row needs its line of the table");
    require(n_boundaries >= 0, "the number of boundaries is out of range");
    constexpr Index kLargestOrder = 1U << 24U;
    require(order < kLargestOrder, "the Hessian would be too large");
    const Products products(rows, order - d);
    Buffer<double> result(order * order);
    without_gil([&] {
        const Index entries = rows.n_entries / std::max(rows.n_rows, Index{1});
        const Index work =
            n * (40 + rows.stride * (4 + rows.stride / 8) + entries * (rows.stride + 2 * entries));
        const Index parts =
            std::max(std::min(work / (60'000 + 6 * products.n_sums()), Index{4}) / 2 * 2, Index{1});
        const auto sums =
            rows.summed(parts, products.n_sums(), n_threads, [&](Index part, double* part_sums) {
                const Index first = n * part / parts, count = n * (part + 1) / parts - first;
                products.add(rows, items(chosen).subspan(first, count),
                             table.data() + first * (order - d), n_boundaries, part_sums);
            });
        const Buffer<double> line(rows.size);
        std::vector<Index> places(d);
        for (Index j = 0; j < d; ++j) places[j] = rows.inner_column(j);
        for (Index i = 0; i < order; ++i) {
            const Index first = i < d ? rows.inner_column(i) : rows.size + i - d;
            const double sign = i < d ? 1 : -1;
            products.line_of(sums.data(), first, line.data());
            double* row = &result[i * order];
            for (Index j = 0; j < d; ++j) row[j] = sign * line[places[j]];
            if (i < d) continue;
            std::fill(row + d, row + order, 0.0);
            row[i] = sums[products.totals() + i - d];
            for (Index j = 0; j < d; ++j) result[j * order + i] = row[j];
        }
    });
    return result.array(order, order);
}

// Returns `scale` × sums, plus `corner` in the last rows and columns and `diagonal` on the
// diagonal. The sums may have further rows and columns, which are left out.
Out<double> completed_hessian(const In<double, 2>& sums, double scale, const In<double, 2>& corner,
                              const In<double>& diagonal) {
    const Index order = length(diagonal), width = length(sums, 1), b = length(corner);
    require(length(sums) >= order && width >= order && b <= order && length(corner, 1) == b,
            "the terms do not fit the Hessian");
    Buffer<double> result(order * order);
    for (Index i = 0; i < order; ++i) {
        double* row = &result[i * order];
        const double* summed = sums.data() + i * width;
        for (Index j = 0; j < order; ++j) row[j] = scale * summed[j];
        for (Index k = 0; i >= order - b && k < b; ++k)
            row[order - b + k] += corner(i - order + b, k);
        row[i] += diagonal(i);
    }
    return result.array(order, order);
}

}  // namespace

void bind_hessian(nb::module_& module) {
    module.def("hessian", hessian).def("completed_hessian", completed_hessian);
}

}  // namespace ordsvm
