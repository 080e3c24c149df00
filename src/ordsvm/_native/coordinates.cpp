// The inner loops of the solvers for many sparse columns. See dual_methods.py.
#include <cmath>
#include <limits>

#include "rows.hpp"

namespace ordsvm {
namespace {

// The thresholds, and what each boundary's equality still lacks. Only adjacent ones have any μ.
struct Boundaries {
    std::span<double> thresholds, imbalance, mus;
    double proximity;

    void move(Index k, double change) const {
        imbalance[k] += change;
        thresholds[k] -= proximity * change;
    }

    // Updates the multipliers of the order constraints around a rank.
    void keep_order(Index rank) const {
        for (Index k = std::max(rank - 2, Index{0}); k < std::min(rank + 1, Index{std::ssize(mus)});
             ++k) {
            const double change =
                std::max((thresholds[k] - thresholds[k + 1]) / (2 * proximity), -mus[k]);
            mus[k] += change;
            move(k, change);
            move(k + 1, -change);
        }
    }
};

// Updates each visited row's multipliers, and returns the share of the gap that they had. A row
// whose multipliers all sit firmly at a bound is `shrunk`: left out of the next passes.
double visit_rows(const Rows& rows, const In<std::int32_t>& ranks, const In<double>& costs,
                  std::int32_t reach, const In<Index>& visits, const In<double>& squares,
                  double proximity, bool is_squared, const InOut<double, 2>& alphas,
                  const InOut<double>& coef, const InOut<double>& thresholds,
                  const InOut<double>& imbalance, const InOut<double>& mus,
                  const InOut<bool>& shrunk) {
    const Index n = rows.n_rows, b = length(thresholds), n_visits = length(visits);
    const Labels labels(ranks, costs, n);
    require(length(squares) == n && length(shrunk) == n && length(alphas) == n &&
                length(alphas, 1) == b && length(coef) == rows.n_columns &&
                length(imbalance) == b && length(mus) < std::max(b, Index{1}),
            "the multipliers do not fit the rows");
    require_below(visits, n);
    const Boundaries boundaries{items(thresholds), items(imbalance), items(mus), proximity};
    const nb::gil_scoped_release released;
    const Buffer<double> inner = rows.in_inner_order(coef.data());
    Rows::Reader reader(rows);
    double gap = 0;
    for (Index at = 0; at < n_visits; ++at) {
        const Index i = visits(at);
        // The order is random, so the processor cannot foresee the coming rows.
        const Index later = visits(std::min(at + 12, n_visits - 1));
        rows.prefetch_start(later);
        __builtin_prefetch(alphas.data() + later * b);
        __builtin_prefetch(labels.ranks + later);
        __builtin_prefetch(labels.costs + later);
        __builtin_prefetch(squares.data() + later);
        rows.prefetch(visits(std::min(at + 4, n_visits - 1)));
        const Tile row = reader.row(i);
        const Index rank = labels.ranks[i];
        const double cost = labels.costs[i], ridge = is_squared ? 0.5 / cost : 0;
        const double cap = is_squared ? std::numeric_limits<double>::infinity() : cost;
        const double rate = 1 / (squares(i) + proximity + ridge), score = row.dot(inner.data());
        double moved = 0;
        bool is_settled = true;
        for (Index k = std::max(rank - reach, Index{0}); k < std::min(b, rank + reach); ++k) {
            const double side = rank > k ? 1 : -1, old = alphas(i, k);
            const double shortfall = 1 - side * (score + moved * squares(i) - thresholds(k));
            const double over = std::max(shortfall, 0.0);
            gap += cost * over * (is_squared ? over : 1) - old * (shortfall - ridge * old / 2);
            alphas(i, k) = std::min(std::max(old + rate * (shortfall - ridge * old), 0.0), cap);
            const double change = side * (alphas(i, k) - old);
            is_settled = is_settled && change == 0 && std::abs(shortfall) > 0.05;
            moved += change;
            boundaries.move(k, change);
        }
        if (moved != 0) row.add(moved, inner.data());
        boundaries.keep_order(rank);
        shrunk(i) = is_settled;
    }
    for (Index j = 0; j < rows.n_columns; ++j) coef(j) = inner[rows.inner_column(j)];
    return gap;
}

// Merges the columns that only one row uses into a single column for that row. Returns the new CSR
// arrays, each old column's new number and its share of that column, and the new width. See
// `MergedColumns` in storage.py.
auto merged_columns(const Rows& rows) {
    const Index d = rows.n_columns;
    require(rows.stride == 0, "the rows must be sparse");
    Rows::Reader reader(rows);
    std::vector<std::uint8_t> uses(d);  // The count stops at 2.
    for (Index i = 0; i < rows.n_rows; ++i) {
        const Tile row = reader.row(i);
        for (Index at = 0; at < row.n_entries(); ++at)
            uses[row.columns[at]] += uses[row.columns[at]] < 2 ? 1 : 0;
    }
    auto new_columns = Buffer<Index>::zeros(d);
    auto shares = Buffer<double>::zeros(d);
    std::int32_t width = 0;
    for (Index j = 0; j < d; ++j) {
        if (uses[j] == 2) {
            new_columns[j] = width++;
            shares[j] = 1;
        }
    }
    Buffer<double> values(rows.n_entries);
    Buffer<std::int32_t> columns(rows.n_entries);
    auto starts = Buffer<Index>::zeros(rows.n_rows + 1);
    Index count = 0;
    for (Index i = 0; i < rows.n_rows; starts[++i] = count) {
        const Tile row = reader.row(i);
        double unshared_squares = 0;
        for (Index at = 0; at < row.n_entries(); ++at) {
            const bool is_shared = uses[row.columns[at]] == 2;
            values[count] = row.values[at];
            columns[count] = static_cast<std::int32_t>(new_columns[row.columns[at]]);
            count += is_shared ? 1 : 0;
            unshared_squares += is_shared ? 0 : row.values[at] * row.values[at];
        }
        if (unshared_squares == 0) continue;
        for (Index at = 0; at < row.n_entries(); ++at) {
            const Index j = row.columns[at];
            if (uses[j] == 1) {
                new_columns[j] = width;
                shares[j] = row.values[at] / std::sqrt(unshared_squares);
            }
        }
        values[count] = std::sqrt(unshared_squares);
        columns[count++] = width++;
    }
    return std::tuple(values.array(count), columns.array(count), starts.array(rows.n_rows + 1),
                      new_columns.array(d), shares.array(d), width);
}

}  // namespace

void bind_coordinates(nb::module_& module) {
    module.def("merged_columns", merged_columns);
    module.def("visit_rows", visit_rows, "rows"_a, "ranks"_a, "costs"_a, "reach"_a, "visits"_a,
               "squares"_a, "proximity"_a, "is_squared"_a, "alphas"_a.noconvert(),
               "coef"_a.noconvert(), "thresholds"_a.noconvert(), "imbalance"_a.noconvert(),
               "mus"_a.noconvert(), "shrunk"_a.noconvert());
}

}  // namespace ordsvm
