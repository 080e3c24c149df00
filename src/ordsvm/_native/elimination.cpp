// The sparse part of a factorisation L D Lᵀ whose last columns form a dense block.
//
// One array holds a triangle of the matrix: each sparse column from its diagonal down, and then the
// dense block as a square, of which the upper triangle is used. LAPACK deals with that block.
#include "arrays.hpp"

namespace ordsvm {
namespace {

class SparseColumns {
  public:
    // The pattern must already hold every entry that the elimination fills.
    SparseColumns(const In<Index>& starts, const In<Index>& rows, Index n_dense)
        : n_sparse_(length(starts) - 1), n_entries_(length(rows)), n_dense_(n_dense) {
        require(n_dense >= 0 && n_dense < INT32_MAX, "the dense block's size is out of range");
        require_starts(starts, n_entries_);
        require_below(rows, n_sparse_ + n_dense);
        starts_.assign(starts.data(), starts.data() + n_sparse_ + 1);
        rows_.assign(rows.data(), rows.data() + n_entries_);
        for (Index column = 0; column < n_sparse_; ++column) {
            const Index start = starts_[column], end = starts_[column + 1];
            require(start < end && rows_[start] == column, "a column must start on the diagonal");
            for (Index at = start + 1; at < end; ++at)
                require(rows_[at - 1] < rows_[at], "a column's rows must rise");
        }
    }

    // Overwrites the sparse columns with D and L, and the dense block with its Schur complement.
    void eliminate(const InOut<double>& matrix) const {
        double* values = checked(matrix);
        const nb::gil_scoped_release released;
        for (Index column = 0; column < n_sparse_; ++column) {
            const Index start = starts_[column], end = starts_[column + 1];
            for (Index at = start + 1; at < end; ++at) {
                const double multiplier = values[at] / values[start];
                for_pairs(at, at, end, [&](Index other, Index place) {
                    values[place] -= multiplier * values[other];
                });
                values[at] = multiplier;
            }
        }
    }

    // Given the inverse in the dense block, overwrites D and L with the inverse's entries in the
    // same places, by Takahashi's recurrence.
    void invert(const InOut<double>& factors) const {
        double* values = checked(factors);
        const nb::gil_scoped_release released;
        std::vector<double> products;  // of the inverse so far with this column of L
        for (Index column = n_sparse_ - 1; column >= 0; --column) {
            const Index start = starts_[column], end = starts_[column + 1];
            products.assign(end - start, 0.0);
            double diagonal = 1 / values[start];
            for (Index at = start + 1; at < end; ++at) {
                const double multiplier = values[at];
                double product = products[at - start];
                for_pairs(at, at, at + 1, [&](Index /*other*/, Index place) {
                    product += values[place] * multiplier;
                });
                for_pairs(at, at + 1, end, [&](Index other, Index place) {
                    product += values[place] * values[other];
                    products[other - start] += values[place] * multiplier;
                });
                diagonal += multiplier * product;
                values[at] = -product;
            }
            values[start] = diagonal;
        }
    }

    // The steps of a solve that come before the dense block's, in place.
    void solve_forward(const InOut<double>& factors, const InOut<double>& vector) const {
        const double* values = checked(factors);
        double* x = checked_vector(vector);
        for (Index column = 0; column < n_sparse_; ++column) {
            const double known = x[column];
            for (Index at = starts_[column] + 1; at < starts_[column + 1]; ++at)
                x[rows_[at]] -= values[at] * known;
            x[column] = known / values[starts_[column]];
        }
    }

    // The steps that come after it.
    void solve_backward(const InOut<double>& factors, const InOut<double>& vector) const {
        const double* values = checked(factors);
        double* x = checked_vector(vector);
        for (Index column = n_sparse_ - 1; column >= 0; --column) {
            double known = 0;
            for (Index at = starts_[column] + 1; at < starts_[column + 1]; ++at)
                known += values[at] * x[rows_[at]];
            x[column] -= known;
        }
    }

  private:
    [[nodiscard]] double* checked(const InOut<double>& matrix) const {
        require(length(matrix) == n_entries_ + n_dense_ * n_dense_, "the matrix has another size");
        return matrix.data();
    }

    [[nodiscard]] double* checked_vector(const InOut<double>& vector) const {
        require(length(vector) == n_sparse_ + n_dense_, "the vector has another size");
        return vector.data();
    }

    // Calls visit(other, place) for each entry `other` in [first, end) of the column that holds the
    // entry `at`. The place is where the matrix keeps the cell in which those two entries' rows
    // meet.
    template <class Visit>
    void for_pairs(Index at, Index first, Index end, const Visit& visit) const {
        const Index* rows = rows_.data();
        const Index row = rows[at];
        if (row >= n_sparse_) {
            const Index line = n_entries_ + (row - n_sparse_) * n_dense_ - n_sparse_;
            for (Index other = first; other < end; ++other) visit(other, line + rows[other]);
            return;
        }
        const Index *place = rows + starts_[row], *last = rows + starts_[row + 1];
        for (Index other = first; other < end; ++other) {
            place = std::lower_bound(place, last, rows[other]);
            require(place != last && *place == rows[other], "the pattern lacks a filled entry");
            visit(other, place - rows);
        }
    }

    Index n_sparse_, n_entries_, n_dense_;
    std::vector<Index> starts_, rows_;
};

}  // namespace

void bind_elimination(const nb::module_& module) {
    nb::class_<SparseColumns>(module, "SparseColumns")
        .def(nb::init<const In<Index>&, const In<Index>&, Index>())
        .def("eliminate", &SparseColumns::eliminate, "matrix"_a.noconvert())
        .def("invert", &SparseColumns::invert, "factors"_a.noconvert())
        .def("solve_forward", &SparseColumns::solve_forward, "factors"_a.noconvert(),
             "vector"_a.noconvert())
        .def("solve_backward", &SparseColumns::solve_backward, "factors"_a.noconvert(),
             "vector"_a.noconvert());
}

}  // namespace ordsvm
