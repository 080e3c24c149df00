// The best thresholds for given scores, and their loss. See duality.py.
#include <cmath>
#include <limits>

#include "rows.hpp"

namespace ordsvm {
namespace {

double margin_loss(const In<double>& scores, const In<std::int32_t>& ranks, const In<double>& costs,
                   Index reach, const In<double>& thresholds, bool is_squared) {
    const Index n = length(scores);
    const Labels labels(ranks, costs, n);
    Doubles sums{};
    for (Index i = 0; i < n; i += kLanes) {
        const Doubles row_ranks = labels.ranks_at(i), row_costs = labels.costs_at(i);
        const Doubles row_scores = load_doubles(scores.data() + i, n - i);
        for (Index k = 0; k < length(thresholds); ++k) {
            const Doubles distance = row_ranks - (static_cast<double>(k) + 0.5);
            const Doubles beyond = row_scores - thresholds(k);
            const Doubles shortfall = most(Doubles{}, 1 - (distance > 0 ? beyond : -beyond));
            const Doubles loss = row_costs * (is_squared ? shortfall * shortfall : shortfall);
            sums += most(distance, -distance) < static_cast<double>(reach) ? loss : Doubles{};
        }
    }
    return total(sums);
}

// Returns the total cost of each level's rows.
Out<double> level_totals(const In<std::int32_t>& ranks, const In<double>& costs, Index n_levels) {
    // Rows take turns among several sums, so that rows of one level do not wait for each other.
    constexpr Index kTurns = 4, kMostLevels = 1U << 24U;
    const Labels labels(ranks, costs, length(ranks));
    require(n_levels >= 0 && n_levels < kMostLevels, "the number of levels is out of range");
    require_below(ranks, n_levels);
    const auto sums = Buffer<double>::zeros(n_levels * kTurns);
    for (Index i = 0; i < labels.count; ++i)
        sums[labels.ranks[i] * kTurns + i % kTurns] += labels.costs[i];
    auto totals = Buffer<double>::zeros(n_levels);
    for (Index at = 0; at < n_levels * kTurns; ++at) totals[at / kTurns] += sums[at];
    return totals.array(n_levels);
}

// The rows on one side of some boundaries: where each one's loss has its kink, and its cost.
using Kinks = std::vector<std::pair<double, double>>;

// A row above a boundary starts to cost at θ = score − 1, and one below stops at θ = score + 1.
// The walk meets these kinks in order until the slope of the loss is no longer negative.
std::tuple<double, double> walk(const Kinks& starting, const Kinks& stopping, bool is_squared) {
    constexpr double kInfinity = std::numeric_limits<double>::infinity();
    const double top = stopping.empty() ? -kInfinity : stopping.back().first;
    const double bottom = starting.empty() ? kInfinity : starting.front().first;
    if (top <= bottom) return {top, bottom};
    double weight = 0, moment = 0;  // These sum over the pairs that cost at the current θ.
    for (const auto& [kink, cost] : stopping) {
        weight += cost;
        moment += cost * kink;
    }
    const double rounding = 1e-12 * weight;
    double slope = -weight, low = -kInfinity;
    for (auto start = starting.begin(), stop = stopping.begin();
         start != starting.end() || stop != stopping.end();) {
        const bool starts =
            start != starting.end() && (stop == stopping.end() || start->first <= stop->first);
        const auto [kink, cost] = starts ? *start++ : *stop++;
        if (is_squared && (weight * kink >= moment || kink >= top)) {
            const double root =
                weight > 0 ? std::min(std::max(moment / weight, bottom), kink) : kink;
            return {root, root};
        }
        const double change = starts ? cost : -cost;
        weight += change;
        moment += change * kink;
        slope += cost;
        if (slope >= -rounding && low == -kInfinity) low = kink;
        if (!is_squared && slope > rounding) return {low, kink};
    }
    return {top, top};
}

// Returns the interval of best thresholds for boundaries `first` to `last` to share. The scores
// must be sorted.
std::tuple<double, double> best_interval(const In<double>& scores, const In<std::int32_t>& ranks,
                                         const In<double>& costs, std::int32_t reach,
                                         std::int32_t first, std::int32_t last, bool is_squared) {
    const Labels labels(ranks, costs, length(scores));
    const nb::gil_scoped_release released;
    Kinks starting(labels.count + 1), stopping(labels.count + 1);
    std::size_t n_starting = 0, n_stopping = 0;
    for (Index i = 0; i < labels.count; ++i) {
        const auto cost_of = [&](Index from, Index to) {
            const Index n_met = std::min(Index{last} + 1, to) - std::max(Index{first}, from);
            return costs(i) * static_cast<double>(std::max(n_met, Index{0}));
        };
        const Index rank = ranks(i);
        starting[n_starting] = {scores(i) - 1, cost_of(rank - reach, rank)};
        stopping[n_stopping] = {scores(i) + 1, cost_of(rank, rank + reach)};
        n_starting += starting[n_starting].second > 0 ? 1 : 0;
        n_stopping += stopping[n_stopping].second > 0 ? 1 : 0;
    }
    starting.resize(n_starting);
    stopping.resize(n_stopping);
    return walk(starting, stopping, is_squared);
}

}  // namespace

void bind_thresholds(nb::module_& module) {
    module.def("margin_loss", margin_loss).def("best_interval", best_interval);
    module.def("level_totals", level_totals);
}

}  // namespace ordsvm
