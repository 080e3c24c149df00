// The sums over rows that Newton's method needs for the hinge losses. See hinge.py.
#include <bit>
#include <cmath>

#include "rows.hpp"

namespace ordsvm {
namespace {

using RampFields = std::tuple<double, double, double>;

// The slope of the loss at a shortfall r is clip(offset + steepness × r, 0, cap).
struct Ramp {
    explicit Ramp(const RampFields& fields) { std::tie(offset, steepness, cap) = fields; }

    [[nodiscard]] Doubles positive(Doubles value) const { return most(splat(zero), value); }
    [[nodiscard]] Doubles slope(Doubles shortfall) const {
        return least(splat(cap), positive(offset + steepness * shortfall));
    }
    // Keeps the costs of the pairs whose slope is more than `room` from being clipped.
    [[nodiscard]] Doubles if_curved(Doubles slope, Doubles costs, double room = 0) const {
        return ((slope > room) & (slope < (1 - room) * cap)) ? costs : Doubles{};
    }

    double offset = 0, steepness = 0, cap = 0;
    // Given a constant, GCC would compare and blend, where one instruction will do.
    static inline const volatile double kZero = 0;
    double zero = kZero;
};

// A register of rows at boundary k: their side of it, ±1, and their cost if they meet it.
struct Pairs {
    Pairs(Doubles ranks, Doubles row_costs, Index k, Doubles scores, double threshold)
        : side(__builtin_bit_cast(Doubles, bits_of<double>(splat(1.0)) |
                                               (bits_of<double>(distance(ranks, k)) & kSignBit))),
          costs(row_costs),
          shortfall(1 - side * (scores - threshold)) {}

    Pairs(Doubles ranks, Doubles row_costs, Index k, Index reach, Doubles scores, double threshold)
        : Pairs(ranks, row_costs, k, scores, threshold) {
        costs = side * distance(ranks, k) < static_cast<double>(reach) ? costs : Doubles{};
    }

    static Doubles distance(Doubles ranks, Index k) {
        return ranks - (static_cast<double>(k) + 0.5);
    }

    static constexpr std::uint64_t kSignBit = 1ULL << 63U;
    Doubles side, costs, shortfall;
};

// Most passes have no `factors` and no limit to a row's reach, and the squared hinge has no cap.
// Leaving out what they do not need halves the work on a pair.
enum class Pass : std::uint8_t { kGeneral, kHinge, kSquared };

template <Pass Kind>
Pairs pairs_at(Doubles ranks, Doubles costs, Index k, Index reach, Doubles scores,
               double threshold) {
    if constexpr (Kind == Pass::kGeneral) return {ranks, costs, k, reach, scores, threshold};
    return {ranks, costs, k, scores, threshold};
}

// Returns the loss's slope at each pair, times the factor for its side of the boundary.
template <Pass Kind>
Doubles slope_at(const Ramp& ramp, const Pairs& pairs, Doubles below, Doubles above) {
    if constexpr (Kind == Pass::kSquared)
        return ramp.positive(ramp.offset + ramp.steepness * pairs.shortfall);
    if constexpr (Kind == Pass::kHinge) return ramp.slope(pairs.shortfall);
    return ramp.slope(pairs.shortfall) * (pairs.side > 0 ? above : below);
}

// Returns the rows' scores, and these sums end to end: −Σ s α x and each boundary's Σ s α, which
// are the gradient; each boundary's Σ α; Σ α² / cost, Σ α r and the hinge loss. If there are
// `factors`, the multipliers α of each side of each boundary are first scaled by theirs. Only a
// ramp with a cap is sure to get the last two sums.
template <Pass Kind>
std::tuple<Out<double>, Out<double>> margin_sweep(const Rows& rows, const Labels& labels,
                                                  Index reach, const In<double>& model,
                                                  const Ramp& ramp, const double* factors,
                                                  Index n_threads) {
    const Index d = rows.n_columns, b = length(model) - d;
    const double* thresholds = model.data() + d;
    Buffer<double> all_scores(round_up(rows.n_rows, kTile));
    const auto slopes = [&, ramp, reach](Index first, const double* scores, double* by_row,
                                         double* sums) {
        std::array<Doubles, kTileRegisters> ranks, costs, on_score{};
        labels.read_tile(first, ranks, costs);
        std::copy_n(scores, kTile, &all_scores[first]);
        const Ramp local = ramp;  // No store can change a copy, so it stays in registers.
        Doubles squares{}, products{}, hinge{};
        for (Index k = 0; k < b; ++k) {
            const double threshold = thresholds[k];
            const Doubles below = splat(factors != nullptr ? factors[k] : 1.0);
            const Doubles above = splat(factors != nullptr ? factors[b + k] : 1.0);
            Doubles signed_sum{}, sum{};
#pragma GCC unroll 2
            for (Index r = 0; r < kTileRegisters; ++r) {
                const Doubles score = load(scores + r * kLanes);
                const Pairs pairs = pairs_at<Kind>(ranks[r], costs[r], k, reach, score, threshold);
                const Doubles slope = slope_at<Kind>(local, pairs, below, above);
                const Doubles alpha = pairs.costs * slope;
                on_score[r] -= pairs.side * alpha;
                signed_sum += pairs.side * alpha;
                sum += alpha;
                squares += alpha * slope;
                if constexpr (Kind != Pass::kSquared) {
                    products += alpha * pairs.shortfall;
                    hinge += pairs.costs * local.positive(pairs.shortfall);
                }
            }
            add_to(sums + k * kLanes, signed_sum);
            add_to(sums + (b + k) * kLanes, sum);
        }
        double* scalars = sums + 2 * b * kLanes;
        add_to(scalars, squares);
        add_to(scalars + kLanes, products);
        add_to(scalars + 2 * kLanes, hinge);
        for (Index r = 0; r < kTileRegisters; ++r) store(by_row + r * kLanes, on_score[r]);
    };
    auto sums =
        without_gil([&] { return sweep(rows, model.data(), 2 * b + 3, 6 * b, n_threads, slopes); });
    return {sums.array(d + 2 * b + 3), all_scores.array(rows.n_rows)};
}

auto any_margin_sweep(const Rows& rows, const In<std::int32_t>& ranks, const In<double>& costs,
                      Index reach, const In<double>& model, const RampFields& ramp,
                      const In<double>& factors, Index n_threads) {
    const Index b = length(model) - rows.n_columns;
    require(b >= 0, "the model needs a weight for each column");
    require(!factors.is_valid() || length(factors) == 2 * b,
            "each side of each boundary needs a factor");
    const bool has_cap = std::isfinite(Ramp(ramp).cap);
    const auto plain = has_cap ? margin_sweep<Pass::kHinge> : margin_sweep<Pass::kSquared>;
    const auto chosen = factors.is_valid() || reach < b ? margin_sweep<Pass::kGeneral> : plain;
    return chosen(rows, Labels(ranks, costs, rows.n_rows), reach, model, Ramp(ramp), factors.data(),
                  n_threads);
}

// Lists the rows that have a cost and may have a curved pair, and returns their number.
Index rows_near_margins(const In<double>& scores, const Labels& labels,
                        std::span<const double> thresholds, const Ramp ramp,
                        const Buffer<Index>& listed) {
    Index count = 0;
    for (Index first = 0; first < labels.count; first += kTile) {
        std::array<Doubles, kTileRegisters> ranks, costs, row_scores, weights{};
        labels.read_tile(first, ranks, costs);
        if (std::isfinite(ramp.cap)) {
            read_registers(scores.data(), first, labels.count, row_scores);
            for (Index k = 0; k < std::ssize(thresholds); ++k) {
                const double threshold = thresholds[k];
                for (Index r = 0; r < kTileRegisters; ++r) {
                    const Pairs pairs(ranks[r], costs[r], k, row_scores[r], threshold);
                    weights[r] +=
                        ramp.if_curved(ramp.offset + ramp.steepness * pairs.shortfall, costs[r]);
                }
            }
        } else {
            weights = costs;
        }
        std::uint64_t bits = 0;
        for (Index r = 0; r < kTileRegisters; ++r)
            bits |= std::uint64_t{nonzero_lanes(weights[r])} << static_cast<unsigned>(r * kLanes);
        for (; bits != 0; bits &= bits - 1) listed[count++] = first + std::countr_zero(bits);
    }
    return count;
}

// Returns the rows with a curved pair, their table, and each boundary's Σ cost × s × r.
// Column k of the table holds the curved pairs' costs, and its last column their Σ cost × s × r.
std::tuple<Out<Index>, Out<double>, Out<double>> curved_pairs(const In<double>& scores,
                                                              const In<std::int32_t>& ranks,
                                                              const In<double>& costs, Index reach,
                                                              const In<double>& thresholds,
                                                              const RampFields& fields) {
    const Index n = length(scores), b = length(thresholds);
    const Labels labels(ranks, costs, n);
    Buffer<Index> chosen(n);
    Buffer<double> table((n + 1) * (b + 1)), columns((b + 1) * kTile), by_boundary(b);
    const auto sums = Buffer<double>::zeros(b * kLanes);
    Index count = 0;
    without_gil([&] {
        const Ramp ramp(fields);
        // In a sample most rows have no cost, and with a steep ramp most are near no margin. So a
        // quick pass lists the rows that may be curved, and the table is made of those alone.
        const Index n_listed = rows_near_margins(scores, labels, items(thresholds), ramp, chosen);
        for (Index first = 0; first < n_listed; first += kTile) {
            const Index n_rows = std::min(kTile, n_listed - first);
            std::array<double, kTile> row_ranks{}, row_costs{}, row_scores{}, weights{};
            for (Index at = 0; at < n_rows; ++at) {
                const Index i = chosen[first + at];
                row_ranks[at] = labels.ranks[i];
                row_costs[at] = labels.costs[i];
                row_scores[at] = scores.data()[i];
            }
            double* residuals = &columns[b * kTile];
            std::fill_n(residuals, kTile, 0.0);
            for (Index k = 0; k < b; ++k) {
                const double threshold = thresholds(k);
                Doubles sum{};
                for (Index at = 0; at < kTile; at += kLanes) {
                    const Pairs pairs(load(&row_ranks[at]), load(&row_costs[at]), k, reach,
                                      load(&row_scores[at]), threshold);
                    const Doubles curved = ramp.if_curved(ramp.slope(pairs.shortfall), pairs.costs);
                    const Doubles residual = curved * pairs.side * pairs.shortfall;
                    store(&columns[k * kTile + at], curved);
                    add_to(&weights[at], curved);
                    add_to(residuals + at, residual);
                    sum += residual;
                }
                add_to(&sums[k * kLanes], sum);
            }
            // Writing always, and counting only sometimes, avoids a branch.
            std::array<Index, kTile> lines{};
            Index n_kept = count;
            for (Index at = 0; at < n_rows; ++at) {
                lines[at] = n_kept * (b + 1);
                chosen[n_kept] = chosen[first + at];
                n_kept += static_cast<Index>(weights[at] != 0);
            }
            count = n_kept;
            for (Index k = 0; k <= b; ++k) {
#pragma GCC unroll 4
                for (Index at = 0; at < n_rows; ++at)
                    table[lines[at] + k] = columns[k * kTile + at];
            }
        }
    });
    for (Index k = 0; k < b; ++k) by_boundary[k] = total(load(&sums[k * kLanes]));
    return {chosen.array(count), table.array(count, b + 1), by_boundary.array(b)};
}

// Returns the first and second derivative of the loss, a share t of the way to the new scores.
std::tuple<double, double> slopes_along(const In<double>& scores, const In<double>& new_scores,
                                        const In<std::int32_t>& ranks, const In<double>& costs,
                                        Index reach, const In<double>& thresholds,
                                        const In<double>& moves, const RampFields& fields, double t,
                                        Index n_threads) {
    constexpr Index kPairsOfAPart = 4000;  // Fewer are not worth a second thread.
    const Index n = length(scores), b = length(thresholds);
    require(length(new_scores) == n && length(moves) == b, "the step does not fit the point");
    const Labels labels(ranks, costs, n);
    const Index parts = n * b < 2 * kPairsOfAPart ? 1 : 2;
    std::array<double, 2> firsts{}, seconds{};
    const auto add_part = [&](Index part) {
        const Ramp ramp(fields);
        const auto start_of = [&](Index at) {
            return std::min(round_up(n * at / parts, kTile), n);
        };
        Doubles first{}, second{};
        for (Index i = start_of(part); i < start_of(part + 1); i += kTile) {
            std::array<Doubles, kTileRegisters> row_ranks, row_costs, moved, changes;
            labels.read_tile(i, row_ranks, row_costs);
            read_registers(scores.data(), i, n, moved);
            read_registers(new_scores.data(), i, n, changes);
            for (Index r = 0; r < kTileRegisters; ++r) {
                changes[r] -= moved[r];
                moved[r] += t * changes[r];
            }
            for (Index k = 0; k < b; ++k) {
                const double move = moves(k), threshold = thresholds(k) + t * move;
                for (Index r = 0; r < kTileRegisters; ++r) {
                    const Pairs pairs =
                        reach < b ? Pairs(row_ranks[r], row_costs[r], k, reach, moved[r], threshold)
                                  : Pairs(row_ranks[r], row_costs[r], k, moved[r], threshold);
                    const Doubles rate = pairs.side * (move - changes[r]);
                    const Doubles weighted = pairs.costs * rate,
                                  slope = ramp.slope(pairs.shortfall);
                    first += weighted * slope;
                    second += ramp.if_curved(slope, weighted) * rate;
                }
            }
        }
        firsts[part] = total(first);
        seconds[part] = total(second) * ramp.steepness;
    };
    without_gil([&] { parallel_for(parts, n_threads, add_part); });
    return {firsts[0] + firsts[1], seconds[0] + seconds[1]};
}

// Returns 1 for each boundary with a multiplier clear of its bounds, which fixes its threshold.
Out<double> pinned_thresholds(const In<double>& scores, const In<std::int32_t>& ranks,
                              const In<double>& costs, Index reach, const In<double>& thresholds,
                              const RampFields& fields) {
    const Index n = length(scores), b = length(thresholds);
    const Labels labels(ranks, costs, n);
    const Ramp ramp(fields);
    auto result = Buffer<double>::zeros(b);
    for (Index k = 0; k < b; ++k) {
        for (Index i = 0; i < n && result[k] == 0; i += kLanes) {
            const Pairs pairs(labels.ranks_at(i), labels.costs_at(i), k, reach,
                              load_doubles(scores.data() + i, n - i), thresholds(k));
            const Doubles pinning = ramp.if_curved(ramp.slope(pairs.shortfall), pairs.costs, 0.01);
            if (nonzero_lanes(pinning) != 0) result[k] = 1;
        }
    }
    return result.array(b);
}

}  // namespace

void bind_margins(nb::module_& module) {
    module
        .def("margin_sweep", any_margin_sweep, "rows"_a, "ranks"_a, "costs"_a, "reach"_a, "model"_a,
             "ramp"_a, "factors"_a.none(), "n_threads"_a)
        .def("curved_pairs", curved_pairs)
        .def("slopes_along", slopes_along)
        .def("pinned_thresholds", pinned_thresholds);
}

}  // namespace ordsvm
