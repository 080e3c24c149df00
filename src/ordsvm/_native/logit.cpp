// The sums over rows that Newton's method needs for the cumulative logit.
//
// A row whose cuts less its score are l and u has the probability σ(u) σ(−l) (1 − exp(l − u)). The
// last factor depends on the thresholds alone, so a pass needs only the *tails* σ(l) and σ(−u).
#include <cmath>
#include <limits>
#include <numbers>

#include "rows.hpp"

namespace ordsvm {
namespace {

// 2 atanh(ratio) is log(x) for ratio = (x − 1) / (x + 1). For x within √2 of 1, its series gains
// 1.5 digits with each term.
Doubles twice_atanh(Doubles ratio) {
    const Doubles square = ratio * ratio;
    const Doubles fourth = square * square;
    Doubles even{}, odd{};  // Two short chains end sooner than one long one.
#pragma GCC unroll 5
    for (int term = 17; term > 0; term -= 4) {
        even = even * fourth + 2.0 / term;
        odd = odd * fourth + 2.0 / (term + 2);
    }
    const Doubles series = even + square * odd;
    return ratio * series;
}

// Returns log(x), for positive x that is not subnormal.
Doubles log_of(Doubles x) {
    constexpr double kWhole = 0x1p52;  // The lowest bit of this number is worth 1.
    const Bits<double> biased = bits_of<double>(x * std::numbers::sqrt2) >> 52U;
    const auto near_one =
        __builtin_bit_cast(Doubles, bits_of<double>(x) - ((biased - 1023) << 52U));
    const auto counted = __builtin_bit_cast(Doubles, biased | bits_of<double>(splat(kWhole)));
    return (counted - (kWhole + 1023)) * std::numbers::ln2 +
           twice_atanh((near_one - 1) / (near_one + 1));
}

// Returns the power of two that equals exp(−|z|).
Doubles small_power(Doubles z) { return least(z, -z) * std::numbers::log2e; }

struct Tails {
    Tails(Doubles lower, Doubles upper)
        : Tails(lower, upper, exp2_of<double>(small_power(lower)),
                exp2_of<double>(small_power(upper))) {}

    // Both tails, and the loss log(1 + exp(lower)) + log(1 + exp(upper)), with one division.
    // `first` is exp(−|lower|), and `second` is exp(−|upper|).
    Tails(Doubles lower, Doubles upper, Doubles first, Doubles second) {
        const Doubles one = splat(1.0);
        const Doubles excess = first + second + first * second, product = 1 + excess;
        // The product lies in (1, 4]. Divided by a power of two, it is near 1.
        constexpr double kRoot = std::numbers::sqrt2;
        const Doubles halvings = product > 2 * kRoot ? splat(2.0)
                                 : product > kRoot   ? one
                                                     : Doubles{};
        const Doubles power = most(one, 2 * halvings), inverse = 1 / (product * (product + power));
        loss = most(Doubles{}, lower) + most(Doubles{}, upper) + halvings * std::numbers::ln2 +
               twice_atanh((excess - (power - 1)) * product * inverse);
        const Doubles of_product = (product + power) * inverse;
        below = (lower < 0 ? first : one) * (1 + second) * of_product;
        above = (upper < 0 ? second : one) * (1 + first) * of_product;
    }
    Doubles below, above, loss;
};

// Returns which of the b cuts lie below and above each rank. The ends of the scale are far away.
[[gnu::always_inline]] inline std::array<Doubles, 2> cuts_around(Doubles ranks, const double* cuts,
                                                                 Index b) {
    constexpr double kFar = 1e300;
    Doubles lower = splat(-kFar), upper = splat(kFar), level{};
    for (Index k = 0; k < b; ++k, level += 1) {
        lower = ranks > level ? splat(cuts[k]) : lower;
        upper = ranks == level ? splat(cuts[k]) : upper;
    }
    return {lower, upper};
}

// Returns the gradient in w and θ and then the loss, end to end; and the tails, (2, padded rows).
std::tuple<Out<double>, Out<double>> logit_sweep(const Rows& rows, const In<std::int32_t>& ranks,
                                                 const In<double>& costs, const In<double>& model,
                                                 Index n_threads) {
    const Index d = rows.n_columns, b = length(model) - d, padded = round_up(rows.n_rows, kTile);
    require(b >= 0, "the model needs a weight for each column");
    const Labels labels(ranks, costs, rows.n_rows);
    const double* cuts = model.data() + d;
    Buffer<double> all_tails(2 * padded);
    const auto slopes = [&](Index first, const double* scores, double* by_row, double* sums) {
        // Each stage runs over the whole tile, since one register's stages would wait for each
        // other.
        std::array<Doubles, kTileRegisters> row_ranks, row_costs, lowers, uppers;
        labels.read_tile(first, row_ranks, row_costs);
        for (Index r = 0; r < kTileRegisters; ++r) {
            const auto [lower, upper] = cuts_around(row_ranks[r], cuts, b);
            lowers[r] = lower - load(scores + r * kLanes);
            uppers[r] = load(scores + r * kLanes) - upper;
        }
        std::array<std::array<Doubles, 4>, kTileRegisters / 2> smalls;
        for (Index r = 0; r < kTileRegisters; r += 2) {
            smalls[r / 2] =
                exp2_of<double, 4>({small_power(lowers[r]), small_power(uppers[r]),
                                    small_power(lowers[r + 1]), small_power(uppers[r + 1])});
        }
        std::array<Doubles, kTileRegisters> belows, aboves;
        Doubles loss{};
        for (Index r = 0; r < kTileRegisters; ++r) {
            const Doubles* small = &smalls[r / 2][r % 2 * 2];
            const Tails tails(lowers[r], uppers[r], small[0], small[1]);
            store(&all_tails[first + r * kLanes], tails.below);
            store(&all_tails[padded + first + r * kLanes], tails.above);
            belows[r] = row_costs[r] * tails.below;
            aboves[r] = row_costs[r] * tails.above;
            store(by_row + r * kLanes, aboves[r] - belows[r]);
            loss += row_costs[r] * tails.loss;
        }
        add_to(sums + b * kLanes, loss);
        for (Index k = 0; k < b; ++k) {
            const auto level = static_cast<double>(k);
            Doubles from_below{}, from_above{};
            unrolled<kTileRegisters>([&](Index r) {
                from_below += row_ranks[r] == level ? aboves[r] : Doubles{};
                from_above += row_ranks[r] == level + 1 ? belows[r] : Doubles{};
            });
            add_to(sums + k * kLanes, from_above - from_below);
        }
    };
    auto sums = without_gil(
        [&] { return sweep(rows, model.data(), b + 1, 40 + 2 * b, n_threads, slopes); });
    return {sums.array(d + b + 1), all_tails.array(2, padded)};
}

// The rows with a cost, and the curvature of each at each of b boundaries. A row far on the wrong
// side has a slope but hardly any curvature, and would send a step out of sight. So its curvature
// is at least `floor` times its slope.
std::tuple<Out<Index>, Out<double>> logit_table(const In<double, 2>& tails,
                                                const In<std::int32_t>& ranks,
                                                const In<double>& costs, Index b, double floor) {
    const Index n = length(ranks);
    require(length(tails) == 2 && length(tails, 1) >= n && length(costs) == n,
            "each row needs tails and a cost");
    require(b > 0 && b < INT16_MAX, "the number of boundaries is out of range");
    require_below(ranks, b + 1);
    Buffer<Index> chosen(n + 1);
    Index count = 0;
    for (Index i = 0; i < n; ++i) {
        chosen[count] = i;  // Writing always, and counting only sometimes, avoids a branch.
        count += costs(i) > 0 ? 1 : 0;
    }
    // The lowest and the highest level each lack a cut, whose curvature goes to a spare place.
    auto table = Buffer<double>::zeros(count * b + 1);
    std::vector<Index> has_cut(b + 2, 1);
    has_cut.front() = has_cut.back() = 0;
    const double *belows = tails.data(), *aboves = belows + length(tails, 1);
    for (Index at = 0; at < count; ++at) {
        const Index i = chosen[at], rank = ranks.data()[i], spare = count * b;
        const double cost = costs.data()[i];
        const auto put = [&](Index cut, double tail) {
            const Index place = spare + has_cut[cut] * (at * b + cut - 1 - spare);
            table[place] = cost * tail * std::max(1 - tail, floor);
        };
        put(rank, belows[i]);
        put(rank + 1, aboves[i]);
    }
    return {chosen.array(count), table.array(count, b)};
}

// Evaluates several models whose cuts may move with the row. `margins` holds each row's lower and
// upper cut less its score, with the shape (2, models, rows). Each is overwritten with the loss's
// slope in it. Returns each model's loss, which is infinite if some row's cuts are out of order.
Out<double> logit_slopes(const InOut<double, 3>& margins, const In<double>& costs) {
    const Index n_models = length(margins, 1), n = length(costs);
    require(length(margins) == 2 && length(margins, 2) == n && n % kTile == 0,
            "each row needs two margins and a cost, and the rows must fill whole tiles");
    Buffer<double> losses(n_models);
    without_gil([&] {
        for (Index model = 0; model < n_models; ++model) {
            double *lowers = margins.data() + model * n, *uppers = lowers + n_models * n;
            Doubles loss{};
            for (Index i = 0; i < n; i += kLanes) {
                const Doubles lower = load(lowers + i);
                const Doubles upper = load(uppers + i);
                const Doubles cost = load(costs.data() + i);
                const Tails tails(lower, -upper);
                const Doubles ratio = exp2_of<double>((lower - upper) * std::numbers::log2e);
                const Doubles share = 1 - ratio;
                const Doubles odds = ratio / share;
                loss += ratio < 1 && lower < upper ? cost * (tails.loss - log_of(share))
                                                   : splat(std::numeric_limits<double>::infinity());
                store(lowers + i, cost * (tails.below + odds));
                store(uppers + i, -cost * (tails.above + odds));
            }
            losses[model] = total(loss);
        }
    });
    return losses.array(n_models);
}

// Returns seven terms for each row, times its cost, with the shape (7, padded rows): its loss; the
// loss's slopes in the lower and the upper cut; their derivatives in the score; and their second
// derivatives. `cuts` must rise, from −∞ to ∞.
Out<double> logit_row_terms(const In<double>& cuts, const In<std::int32_t>& ranks,
                            const In<double>& scores, const In<double>& costs) {
    constexpr Index kTerms = 7;
    const Index n = length(ranks), n_levels = length(cuts) - 1, padded = round_up(n, kLanes);
    require(length(scores) == n && length(costs) == n, "each row needs a score and a cost");
    require(n_levels > 0, "a level needs two cuts");
    require_below(ranks, n_levels);
    Buffer<double> terms(kTerms * padded);
    without_gil([&] {
        // The factor 1 − exp(l − u) adds the same loss and slope to every row of a level.
        const double* edges = cuts.data();
        std::vector<double> width_losses(n_levels), width_slopes(n_levels);
        for (Index level = 0; level < n_levels; ++level) {
            const double width = edges[level + 1] - edges[level];
            width_losses[level] = -std::log(-std::expm1(-width));
            width_slopes[level] = 1 / std::expm1(width);
        }
        for (Index i = 0; i < n; i += kLanes) {
            Doubles lower{}, upper{}, width_loss{}, width_slope{};
            unrolled<kLanes>([&](Index lane) {
                const Index rank = ranks.data()[std::min(i + lane, n - 1)];
                lower[lane] = edges[rank];
                upper[lane] = edges[rank + 1];
                width_loss[lane] = width_losses[rank];
                width_slope[lane] = width_slopes[rank];
            });
            const Doubles score = load_doubles(scores.data() + i, n - i);
            const Doubles cost = load_doubles(costs.data() + i, n - i);
            const Tails tails(lower - score, score - upper);
            const Doubles lower_density = tails.below * (1 - tails.below);
            const Doubles upper_density = tails.above * (1 - tails.above);
            const std::array<Doubles, kTerms> row = {tails.loss + width_loss,
                                                     tails.below + width_slope,
                                                     -tails.above - width_slope,
                                                     -lower_density,
                                                     -upper_density,
                                                     lower_density * (1 - 2 * tails.below),
                                                     upper_density * (2 * tails.above - 1)};
            unrolled<kTerms>(
                [&](Index term) { store(&terms[term * padded + i], cost * row[term]); });
        }
    });
    return terms.array(kTerms, padded);
}

}  // namespace

void bind_logit(nb::module_& module) {
    module.def("logit_sweep", logit_sweep).def("logit_table", logit_table);
    module.def("logit_row_terms", logit_row_terms);
    module.def("logit_slopes", logit_slopes, "margins"_a.noconvert(), "costs"_a);
}

}  // namespace ordsvm
