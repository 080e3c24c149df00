// The integral that gives a radial kernel's Shapley values. See _native/kernel_shapley.py.
#include "arrays.hpp"

namespace ordsvm {
namespace {

// Adds these support rows' share to result[column, row]. The kernel between support row s and a
// row is the product over the columns of factors[column, s, row].
//
// `nodes` and `node_weights` hold two rules of quadrature. The first `n_short` serve a pair of rows
// whose factors differ from their means by at most `reach` in all, and the rest serve any other.
// Each pair chooses for itself, so that a row is rounded the same way in any batch.
void add_shapley_shares(const In<double, 3>& factors, const In<double, 2>& means,
                        const In<double>& weights, const In<double>& nodes,
                        const In<double>& node_weights, Index n_short, double reach,
                        const InOut<double, 2>& result) {
    constexpr Index kAtOnce = 4;  // The products of so many registers overlap in time.
    constexpr Index kRows = kAtOnce * kLanes;
    const Index n_columns = length(factors);
    const Index n_sources = length(factors, 1);
    const Index n_rows = length(factors, 2);
    require(length(means) == n_sources && length(means, 1) == n_columns &&
                length(weights) == n_sources && length(nodes) == length(node_weights) &&
                length(result) == n_columns && length(result, 1) == n_rows && n_rows % kRows == 0,
            "the arrays do not fit the factors");
    require(0 <= n_short && n_short <= length(nodes), "the short rule does not fit the nodes");
    const nb::gil_scoped_release released;
    using Block = std::array<Doubles, kAtOnce>;
    const Buffer<Doubles> changes(n_columns * kAtOnce), before(n_columns * kAtOnce);
    // A block's part of `result` lies in pieces that would evict one another from the cache.
    const Buffer<Doubles> sums(n_columns * kAtOnce);
    const auto add_node = [&](const double* mean, double t, Block product) {
        for (Index c = 0; c < n_columns; ++c) {
            unrolled<kAtOnce>([&, column_mean = mean[c]](Index r) {
                const Doubles change = changes[c * kAtOnce + r];
                before[c * kAtOnce + r] = product[r] * change;
                product[r] *= column_mean + t * change;
            });
        }
        product.fill(splat(1.0));
        for (Index c = n_columns; c-- > 0;) {
            unrolled<kAtOnce>([&, column_mean = mean[c]](Index r) {
                sums[c * kAtOnce + r] += before[c * kAtOnce + r] * product[r];
                product[r] *= column_mean + t * changes[c * kAtOnce + r];
            });
        }
    };
    // `is_served` is 1 for the rows that this rule is for, and 0 for the others.
    const auto add_rule = [&](Index s, Index first_node, Index last_node, const Block& is_served) {
        unsigned served_lanes = 0;
        unrolled<kAtOnce>([&](Index r) { served_lanes |= nonzero_lanes(is_served[r]); });
        for (Index at = first_node; at < last_node && served_lanes != 0; ++at) {
            Block start;
            unrolled<kAtOnce>(
                [&](Index r) { start[r] = weights(s) * node_weights(at) * is_served[r]; });
            add_node(&means(s, 0), nodes(at), start);
        }
    };
    for (Index first = 0; first < n_rows && n_columns > 0; first += kRows) {
        for (Index c = 0; c < n_columns; ++c) {
            unrolled<kAtOnce>(
                [&](Index r) { sums[c * kAtOnce + r] = load(&result(c, first + r * kLanes)); });
        }
        for (Index s = 0; s < n_sources; ++s) {
            Block distances{};
            for (Index c = 0; c < n_columns; ++c) {
                unrolled<kAtOnce>([&](Index r) {
                    const Doubles change = load(&factors(c, s, first + r * kLanes)) - means(s, c);
                    changes[c * kAtOnce + r] = change;
                    distances[r] += most(change, -change);
                });
            }
            Block is_near;
            Block is_far;
            unrolled<kAtOnce>([&](Index r) {
                is_near[r] = distances[r] <= reach ? splat(1.0) : splat(0.0);
                is_far[r] = 1.0 - is_near[r];
            });
            add_rule(s, 0, n_short, is_near);
            add_rule(s, n_short, length(nodes), is_far);
        }
        for (Index c = 0; c < n_columns; ++c) {
            unrolled<kAtOnce>(
                [&](Index r) { store(&result(c, first + r * kLanes), sums[c * kAtOnce + r]); });
        }
    }
}

}  // namespace

void bind_shapley(nb::module_& module) {
    module.def("add_shapley_shares", add_shapley_shares, "factors"_a, "means"_a, "weights"_a,
               "nodes"_a, "node_weights"_a, "n_short"_a, "reach"_a, "result"_a.noconvert());
}

}  // namespace ordsvm
