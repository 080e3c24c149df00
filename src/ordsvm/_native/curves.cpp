// The heights of piecewise-linear curves that share their knots.
#include "arrays.hpp"

namespace ordsvm {
namespace {

// The last knot at or below x, or else the first. The search has no branch to mispredict.
Index knot_below(const double* knots, Index n_knots, double x) {
    Index low = 0;
    for (Index size = n_knots; size > 1; size -= size / 2)
        low += knots[low + size / 2] <= x ? size / 2 : 0;
    return low;
}

// Row i of the result is numpy.interp(x, knots, values[i]), but NaN wherever x is. Each x is looked
// up once for all the curves.
Out<double> curve_heights(const In<double>& x, const In<double>& knots,
                          const In<double, 2>& values) {
    const Index n_rows = length(x), n_knots = length(knots), n_curves = length(values);
    require(n_knots > 0 && length(values, 1) == n_knots, "the knots do not each have a value");
    Buffer<double> heights(n_curves * n_rows);
    without_gil([&] {
        const double *points = x.data(), *places = knots.data(), *levels = values.data();
        const auto slopes = Buffer<double>::zeros(n_curves * n_knots);
        for (Index start = 0; start < n_curves * n_knots; start += n_knots)
            for (Index knot = 0; knot + 1 < n_knots; ++knot)
                slopes[start + knot] = (levels[start + knot + 1] - levels[start + knot]) /
                                       (places[knot + 1] - places[knot]);
        for (Index row = 0; row < n_rows; ++row) {
            const double point = std::min(std::max(points[row], places[0]), places[n_knots - 1]);
            const Index knot = knot_below(places, n_knots, point);
            const double run = point - places[knot];
            for (Index curve = 0; curve < n_curves; ++curve) {
                // This keeps the product from being fused, so every build rounds as NumPy does.
                const volatile double rise = slopes[curve * n_knots + knot] * run;
                heights[curve * n_rows + row] = rise + levels[curve * n_knots + knot];
            }
        }
    });
    return heights.array(n_curves, n_rows);
}

}  // namespace

void bind_curves(nb::module_& module) {
    module.def("curve_heights", curve_heights, "x"_a, "knots"_a, "values"_a);
}

}  // namespace ordsvm
