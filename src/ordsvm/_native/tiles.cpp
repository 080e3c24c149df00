// Kernel values, a panel at a time, never leaving the nearest cache.
//
// Every kernel here is finish(bias_i + bias_j + Σ_c combine(x_ic, x_jc)) on suitably scaled rows.
// `combine` is a product, or for the Laplacian twice the minimum, since
// |a − b| = a + b − 2 min(a, b). A *panel* is four registers' worth of target rows, transposed, so
// one entry of a source row meets them all at once. Sparse sources spend nothing on their zeros.
#include "arrays.hpp"
#include "threads.hpp"

namespace ordsvm {
namespace {

enum class Formula : std::uint8_t { kProductExp, kMinimumExp, kPower, kTanh };

constexpr Index kRegisters = 4;
template <class T>
constexpr Index kPanel = kRegisters * kLanesOf<T>;
template <class T>
using Panel = std::array<Vec<T>, kRegisters>;

// So many sources meet a panel together, and so many of their columns at a time. That part of the
// panel stays in the nearest cache. Both also keep sums short, which bounds their rounding error.
constexpr Index kSourceBatch = 48, kColumnRun = 64;
constexpr Index kValuesInPart = 30000;  // Fewer stored values are not worth a thread.

// Asks for values that will soon be needed. They may lie past an array's end, as none is read.
template <class T>
[[gnu::always_inline]] inline void prefetch(const T* values, Index count) {
#pragma GCC unroll 16
    for (Index at = 0; at < count; at += 64 / sizeof(T)) __builtin_prefetch(values + at, 0, 2);
}

// Transposes a square of registers, by exchanging ever larger blocks across its diagonal.
template <class T, std::size_t Step = 1>
[[gnu::always_inline]] inline void transpose(std::array<Vec<T>, kLanesOf<T>>& square) {
    if constexpr (Step < kLanesOf<T>) {
        constexpr auto lanes = std::make_index_sequence<kLanesOf<T>>();
        unrolled<kLanesOf<T>>([&](std::size_t r) {
            if ((r & Step) != 0) return;
            const Vec<T> a = square[r], b = square[r | Step];
            square[r] = folded<Step>(a, b, [](Vec<T> first, Vec<T>) { return first; }, lanes);
            square[r | Step] =
                folded<Step>(a, b, [](Vec<T>, Vec<T> second) { return second; }, lanes);
        });
        transpose<T, 2 * Step>(square);
    }
}

// Sets line(j)[i] to rows[i][j], for each of the rows and each j below `width`.
template <class T, class Line>
void write_transposed(std::span<const T* const> rows, Index width, const Line& line) {
    constexpr Index kSide = kLanesOf<T>;
    const Index n = std::ssize(rows), whole_rows = n / kSide * kSide;
    const Index whole_width = width / kSide * kSide;
    for (Index j = 0; j < whole_width; j += kSide) {
        // The lines may lie far apart, where the processor cannot foresee them.
        for (Index next = j + kSide; next < std::min(j + 2 * kSide, width); ++next)
            prefetch(line(next), n);
        for (Index i = 0; i < whole_rows; i += kSide) {
            std::array<Vec<T>, kSide> square;
            unrolled<kSide>([&](Index r) { square[r] = load(rows[i + r] + j); });
            transpose<T>(square);
            unrolled<kSide>([&](Index r) { store(line(j + r) + i, square[r]); });
        }
    }
    for (Index i = 0; i < n; ++i) {
        for (Index j = i < whole_rows ? whole_width : 0; j < width; ++j) line(j)[i] = rows[i][j];
    }
}

// One row of `scale_rows`. `scaled` may be null.
template <class Given, class T>
double scale_row(const Given* row, std::span<const double> centre, double scale, bool sums_squares,
                 T* scaled) {
    using Narrow [[gnu::vector_size(kLanes * sizeof(T))]] = T;
    const Index d = std::ssize(centre);
    Doubles lanes{};
    Index j = 0;
    for (; j + kLanes <= d; j += kLanes) {
        const Doubles entries = (load_doubles(row + j) - load(&centre[j])) * scale;
        lanes += sums_squares ? entries * entries : entries;
        const auto narrow = __builtin_convertvector(entries, Narrow);
        if (scaled != nullptr) std::memcpy(scaled + j, &narrow, sizeof narrow);
    }
    double sum = total(lanes);
    for (; j < d; ++j) {
        const double entry = (row[j] - centre[j]) * scale;
        sum += sums_squares ? entry * entry : entry;
        if (scaled != nullptr) scaled[j] = static_cast<T>(entry);
    }
    return sum;
}

// Writes (X − centre) × scale to `out`, if given. Returns each row's sum of those entries, or of
// their squares, from before they are rounded to T.
template <class Given, class T>
Out<double> scale_rows(const In<Given, 2>& X, const In<double>& centre, double scale,
                       bool sums_squares, const InOut<T, 2>& out, Index n_threads) {
    const Index n = length(X), d = length(X, 1), parts = 1 + n * d / (4 * kValuesInPart);
    require(length(centre) == d && (!out.is_valid() || (length(out) == n && length(out, 1) == d)),
            "the centre and the output do not fit the rows");
    Buffer<double> sums(n);
    without_gil([&] {
        parallel_for(parts, n_threads, [&](Index part) {
            for (Index i = n * part / parts; i < n * (part + 1) / parts; ++i) {
                T* scaled = out.is_valid() ? out.data() + i * d : nullptr;
                sums[i] = scale_row(X.data() + i * d, items(centre), scale, sums_squares, scaled);
            }
        });
    });
    return sums.array(n);
}

// Rows that are prepared for one kernel. They are sparse if they have `starts`.
template <class T>
struct Points {
    Points(Formula kind, std::uint32_t power, const In<T>& entries, const In<T>& row_biases,
           Index width, const In<std::int32_t>& entry_columns, const In<Index>& row_starts)
        : formula(kind),
          degree(power),
          values(entries),
          biases(row_biases),
          columns(entry_columns),
          starts(row_starts),
          n_rows(length(biases)),
          n_columns(width),
          is_sparse(length(starts) > 0) {
        require(width >= 0 && width <= INT32_MAX && n_rows <= INT32_MAX,
                "the rows are too many or too wide");
        if (is_sparse) {
            require(length(starts) == n_rows + 1 && length(columns) == length(values),
                    "the entries do not fit the rows");
            require_starts(starts, length(values));
            require_below(columns, width);
        } else {
            require(length(values) == n_rows * width, "the entries do not fit the rows");
        }
    }

    Formula formula;
    std::uint32_t degree;
    In<T> values, biases;
    In<std::int32_t> columns;
    In<Index> starts;
    Index n_rows, n_columns;
    bool is_sparse;
};

// Some rows, laid out to be met by many others. Sparse ones are laid out as they are met.
template <class T>
struct Targets {
    Targets(const Points<T>& all, const In<Index>& rows, Index n_threads)
        : points(all),
          chosen(rows.data(), rows.data() + length(rows)),
          n_padded(round_up(length(rows), kPanel<T>)),
          biases(Buffer<T>::zeros(n_padded)),
          panels(all.is_sparse ? 0 : n_padded * all.n_columns) {
        require_below(rows, all.n_rows);
        const nb::gil_scoped_release released;
        const Index d = all.is_sparse ? 0 : all.n_columns, count = length(rows);
        for (Index at = 0; at < count; ++at) biases[at] = all.biases(chosen[at]);
        const Index n_panels = d > 0 ? n_padded / kPanel<T> : 0;
        const Index parts = std::min(n_panels, 1 + count * d / kValuesInPart);
        parallel_for(parts, n_threads, [&](Index part) {
            for (Index panel = n_panels * part / parts; panel < n_panels * (part + 1) / parts;
                 ++panel) {
                std::array<const T*, kPanel<T>> members;
                for (Index lane = 0; lane < kPanel<T>; ++lane) {
                    const Index at = std::min(panel * kPanel<T> + lane, count - 1);
                    members[lane] = all.values.data() + chosen[at] * d;
                }
                T* lines = &panels[panel * d * kPanel<T>];
                write_transposed<T>(members, d, [lines](Index j) { return lines + j * kPanel<T>; });
            }
        });
    }

    Points<T> points;
    std::vector<Index> chosen;
    Index n_padded;
    Buffer<T> biases, panels;
};

// sums += weights × K, for `n_sums` rows of weights or, without weights, matrix = K.
//
// If it `is_mirrored`, the sources are the first targets. Since K is symmetric, a panel then skips
// the later sources, and adds to the sums what its own rows give to the earlier ones.
template <class T, Formula Kind>
class Tiles {
  public:
    Tiles(const Points<T>& points, std::span<const Index> sources, const T* weights, Index n_sums,
          const Targets<T>& targets, T* matrix, double* sums, bool is_mirrored)
        : points_(points),
          sources_(sources),
          weights_(weights),
          n_sums_(n_sums),
          targets_(targets),
          matrix_(matrix),
          sums_(sums),
          is_mirrored_(is_mirrored) {}

    // Meets the sources from `from` to `to`. A batch stays in cache while the panels stream past.
    void dense(Index first, Index last, Index from, Index to) const {
        std::array<Panel<T>, kSourceBatch> column_sums;
        const Index d = points_.n_columns;
        for (Index source = from; source < to; source += kSourceBatch) {
            for (Index panel = first; panel < last; ++panel) {
                const Index count = std::min(kSourceBatch, n_sources_of(panel) - source);
                if (count <= 0) continue;
                const auto batch = sources_.subspan(source, count);
                sum_run<true>(batch, panel, 0, column_sums.data());
                for (Index column = kColumnRun; column < d; column += kColumnRun)
                    sum_run<false>(batch, panel, column, column_sums.data());
                finish(panel * kPanel<T>, source, count, column_sums.data());
            }
        }
    }

    // Each panel is laid out here, with only the columns that its rows use.
    void sparse(Index first, Index last) const {
        const Points<T>& other = targets_.points;
        const auto rows_of = [&](Index panel) {
            const auto rest = std::span(targets_.chosen).subspan(panel * kPanel<T>);
            return rest.first(std::min<std::size_t>(rest.size(), kPanel<T>));
        };
        Index most_lines = 0;
        for (Index panel = first; panel < last; ++panel) {
            Index n_entries = 0;
            for (const Index i : rows_of(panel)) n_entries += other.starts(i + 1) - other.starts(i);
            most_lines = std::max(most_lines, std::min(n_entries, other.n_columns));
        }
        // Line 0 stays zero, for the columns that a panel lacks.
        const auto lines = Buffer<T>::zeros((most_lines + 1) * kPanel<T>);
        std::vector<std::int32_t> line_of(other.n_columns), used;
        for (Index panel = first; panel < last; ++panel) {
            Index lane = 0;
            for (const Index i : rows_of(panel)) {
                for (Index at = other.starts(i); at < other.starts(i + 1); ++at) {
                    std::int32_t& line = line_of[other.columns(at)];
                    if (line == 0) {
                        used.push_back(other.columns(at));
                        line = static_cast<std::int32_t>(used.size());
                    }
                    lines[line * kPanel<T> + lane] = other.values(at);
                }
                ++lane;
            }
            meet_sparse(panel, lines.data(), line_of.data());
            std::fill_n(&lines[kPanel<T>], std::ssize(used) * kPanel<T>, T{});
            for (const std::int32_t column : used) line_of[column] = 0;
            used.clear();
        }
    }

  private:
    [[nodiscard]] Index n_sources_of(Index panel) const {
        const Index n = std::ssize(sources_);
        return is_mirrored_ ? std::min(n, (panel + 1) * kPanel<T>) : n;
    }

    // Sums over the run of columns from `start`. The first run sets `column_sums`, and others add.
    template <bool IsFirst>
    [[gnu::noinline]] void sum_run(std::span<const Index> batch, Index panel, Index start,
                                   Panel<T>* column_sums) const {
        // As many sources as there are registers for. A minimum or an unfused product needs a
        // spare.
        constexpr Index kAtOnce = kVectorBytes >= (Kind == Formula::kMinimumExp ? 64 : 32) ? 3 : 2;
        const Index d = points_.n_columns, width = std::min(kColumnRun, d - start);
        const T* values = points_.values.data() + start;
        const T* lines = targets_.panels.data() + (panel * d + start) * kPanel<T>;
        for (Index at = 0, n = std::ssize(batch); at < n; at += kAtOnce) {
            std::array<const T*, kAtOnce> rows;
            std::array<Panel<T>, kAtOnce> sums{};
            unrolled<kAtOnce>(
                [&](Index s) { rows[s] = values + batch[std::min(at + s, n - 1)] * d; });
            if (d > kColumnRun) {
                // The runs are too short for the processor to foresee. Each turn fetches its share
                // of the panel's next run, and its own sources' next runs.
                constexpr Index kShare = kColumnRun * kAtOnce / kSourceBatch * kPanel<T>;
                prefetch(lines + kColumnRun * kPanel<T> + at / kAtOnce * kShare, kShare);
                unrolled<kAtOnce>([&](Index s) { prefetch(rows[s] + kColumnRun, kColumnRun); });
            }
#pragma GCC unroll 2
            for (Index column = 0; column < width; ++column) {
                unrolled<kRegisters>([&](Index r) {
                    const Vec<T> entries = load(lines + column * kPanel<T> + r * kLanesOf<T>);
                    unrolled<kAtOnce>(
                        [&](Index s) { sums[s][r] += combined(rows[s][column], entries); });
                });
            }
            unrolled<kAtOnce>([&](Index s) {
                unrolled<kRegisters>([&](Index r) {
                    Vec<T>& sum = column_sums[at + s][r];
                    sum = IsFirst ? sums[s][r] : sum + sums[s][r];
                });
            });
        }
    }

    void meet_sparse(Index panel, const T* lines, const std::int32_t* line_of) const {
        const T* values = points_.values.data();
        const std::int32_t* columns = points_.columns.data();
        const Index* starts = points_.starts.data();
        const auto add = [&](Index at, Panel<T>& sums) {
            const T* line = lines + line_of[columns[at]] * kPanel<T>;
            unrolled<kRegisters>(
                [&](Index r) { sums[r] += combined(values[at], load(line + r * kLanesOf<T>)); });
        };
        std::array<Panel<T>, kSourceBatch> column_sums;
        for (Index first = 0, n = n_sources_of(panel); first < n; first += kSourceBatch) {
            const Index count = std::min(kSourceBatch, n - first);
            for (Index s = 0; s < count; ++s) {
                const Index source = sources_[first + s];
                Panel<T> sums{}, others{};  // With two, no entry waits for the last.
                Index at = starts[source];
                for (; at + 1 < starts[source + 1]; at += 2) {
                    add(at, sums);
                    add(at + 1, others);
                }
                if (at < starts[source + 1]) add(at, sums);
                unrolled<kRegisters>([&](Index r) { column_sums[s][r] = sums[r] + others[r]; });
            }
            finish(panel * kPanel<T>, first, count, column_sums.data());
        }
    }

    [[gnu::always_inline]] static Vec<T> combined(T entry, Vec<T> entries) {
        return Kind == Formula::kMinimumExp ? least(splat(entry), entries) : entry * entries;
    }

    // Only a batch is summed in T. The batches are summed in float64.
    [[gnu::always_inline]] static void add_panel(double* sums, const Panel<T>& values) {
        const auto items = __builtin_bit_cast(std::array<T, kPanel<T>>, values);
        unrolled<kPanel<T> / kLanes>(
            [&](Index r) { add_to(sums + r * kLanes, load_doubles(&items[r * kLanes])); });
    }

    // Turns sums over columns into kernel values, and writes or adds those to the output.
    // `column_sums` is for `count` sources from `first` on, and for the targets from `start` on.
    // Summing over columns and finishing each need all the registers, so they take turns.
    [[gnu::noinline]] void finish(Index start, Index first, Index count,
                                  Panel<T>* column_sums) const {
        const auto each_register = [](const auto& work) {
            unrolled<kRegisters>([&](Index r) { work(r, r * kLanesOf<T>); });
        };
        const auto each_source = [&](const auto& work) {
            const T *biases = points_.biases.data(), *others = &targets_.biases[start];
            const Index* sources = sources_.data() + first;
            for (Index s = 0; s < count; ++s) {
                constexpr T factor = Kind == Formula::kMinimumExp ? 2 : 1;
                Panel<T> sums;
                each_register([&](Index r, Index at) {
                    sums[r] = factor * column_sums[s][r] + (biases[sources[s]] + load(others + at));
                });
                work(first + s, finished(sums));
            }
        };
        if (weights_ == nullptr) {
            each_source([&, out = matrix_ + start, width = targets_.n_padded](
                            Index place, const Panel<T>& values) {
                each_register(
                    [&](Index r, Index at) { store(out + place * width + at, values[r]); });
            });
            return;
        }
        // The exponential needs all the registers too, so the sums have loops of their own.
        Panel<T>* values = column_sums;
        each_source([&](Index place, const Panel<T>& finished_values) {
            each_register([&](Index r, Index) { values[place - first][r] = finished_values[r]; });
        });
        for (Index sum = 0; sum < n_sums_; ++sum) {
            const T* weights = weights_ + sum * std::ssize(sources_) + first;
            Panel<T> total{};
            for (Index s = 0; s < count; ++s)
                each_register([&](Index r, Index) { total[r] += weights[s] * values[s][r]; });
            add_panel(sums_ + sum * targets_.n_padded + start, total);
        }
        if (is_mirrored_ && start < std::ssize(sources_))
            add_mirrored(start, first, std::min(count, start - first), values);
    }

    // Adds what the targets from `start` on give, as sources, to `count` rows from `first` on.
    // Those lie before the panel, so `count` is a whole number of registers.
    void add_mirrored(Index start, Index first, Index count, const Panel<T>* values) const {
        static_assert(kSourceBatch % kLanesOf<T> == 0);
        Panel<T> weights;
        unrolled<kRegisters>(
            [&](Index r) { weights[r] = load(weights_ + start + r * kLanesOf<T>); });
        for (Index s = 0; s < count; s += kLanes) {
            std::array<Doubles, kLanes> given;
            unrolled<kLanes>([&](Index row) {
                Vec<T> terms = weights[0] * values[s + row][0];
                unrolled<kRegisters - 1>(
                    [&](Index r) { terms += weights[r + 1] * values[s + row][r + 1]; });
                const auto lanes = __builtin_bit_cast(std::array<T, kLanesOf<T>>, terms);
                given[row] = load_doubles(lanes.data());
                if constexpr (kLanesOf<T> > kLanes) given[row] += load_doubles(&lanes[kLanes]);
            });
            add_to(sums_ + first + s, totals(given.data()));
        }
    }

    [[nodiscard, gnu::always_inline]] Panel<T> finished(Panel<T> sums) const {
        Panel<T> result;
        if constexpr (Kind == Formula::kPower) {
            result.fill(splat<T>(1));
            for (std::uint32_t degree = points_.degree; degree != 0; degree >>= 1U) {
                if ((degree & 1U) != 0)
                    unrolled<kRegisters>([&](Index r) { result[r] *= sums[r]; });
                unrolled<kRegisters>([&](Index r) { sums[r] *= sums[r]; });
            }
        } else {
            result = exp2_of<T, kRegisters>(sums);
            if (Kind == Formula::kTanh)
                unrolled<kRegisters>(
                    [&](Index r) { result[r] = (result[r] - 1) / (result[r] + 1); });
        }
        return result;
    }

    const Points<T>& points_;
    std::span<const Index> sources_;
    const T* weights_;
    Index n_sums_;
    const Targets<T>& targets_;
    T* matrix_;
    double* sums_;
    bool is_mirrored_;
};

// The array's values if they are of the wanted type, or else null.
template <class Wanted, class Result>
Wanted* data_if(const InOut<Result, 2>& array) {
    if constexpr (std::is_same_v<Result, Wanted>) {
        return array.data();
    } else {
        return nullptr;
    }
}

template <class T, class Result>
void require_meeting(const Points<T>& points, const In<Index>& sources, const In<T>& weights,
                     const Targets<T>& targets, const InOut<Result, 2>& out, Index first,
                     Index last, bool is_mirrored) {
    const Index n = length(sources), n_sums = length(out);
    require(points.is_sparse == targets.points.is_sparse &&
                points.n_columns == targets.points.n_columns,
            "the sources and the targets differ in form");
    require(!weights.is_valid() || length(weights) == n_sums * n,
            "each source needs a weight in each sum");
    require((weights.is_valid() ? n_sums > 0 : n_sums == n) && length(out, 1) == targets.n_padded,
            "the output does not fit the sources and the targets");
    require(weights.is_valid() ? sizeof(Result) == sizeof(double) : sizeof(Result) == sizeof(T),
            "the output has the wrong type");
    require(first >= 0 && first <= last && last <= targets.n_padded / kPanel<T>,
            "a panel is out of range");
    require_below(sources, points.n_rows);
    require(!is_mirrored || (weights.is_valid() && n_sums == 1 && n <= std::ssize(targets.chosen)),
            "a mirror needs one row of weights, and sources that are targets");
}

// Meets the panels from `first` to `last`. Values are written to `out`, and sums are added to it.
// Values are of the rows' type, and sums are float64.
template <class T, class Result>
void meet(const Points<T>& points, const In<Index>& sources, const In<T>& weights,
          const Targets<T>& targets, const InOut<Result, 2>& out, Index first, Index last,
          Index n_threads, bool is_mirrored) {
    const Index n = length(sources), n_sums = length(out);
    require_meeting(points, sources, weights, targets, out, first, last, is_mirrored);
    const Index count = last - first;
    if (n == 0) return;
    const nb::gil_scoped_release released;
    auto* matrix = data_if<T>(out);
    auto* sums = data_if<double>(out);
    // Threads share the panels, or the batches of sources if those are more. Plain sums never share
    // the sources, since a target's sum must not depend on how many targets there are.
    const Index n_met = is_mirrored ? std::min(n, last * kPanel<T>) : n;
    const Index n_batches = round_up(n_met, kSourceBatch) / kSourceBatch;
    const bool shares_sources =
        (is_mirrored || !weights.is_valid()) && !points.is_sparse && n_batches > count;
    // Each part of a mirrored sum has its own output. Their number must not depend on the threads.
    const Index for_threads = n_threads > 1 ? 8 * std::min(n_threads, Index{64}) : 1;
    const Index n_shared = shares_sources ? n_batches : count;
    const Index parts = std::min(n_shared, is_mirrored ? 16 : for_threads);
    const Index width = is_mirrored ? last * kPanel<T> : 0;
    const auto padded = Buffer<T>::zeros(is_mirrored ? round_up(n, kPanel<T>) : 0);
    const Buffer<double> outputs(parts * width);
    const T* factors = weights.is_valid() ? weights.data() : nullptr;
    if (is_mirrored) {
        std::copy_n(factors, n, padded.data());
        factors = padded.data();
    }
    const auto run = [&]<Formula Kind> {
        parallel_for(parts, n_threads, [&](Index part) {
            double* output = is_mirrored ? &outputs[part * width] : sums;
            std::fill_n(output, width, 0.0);
            const Tiles<T, Kind> tiles(points, items(sources), factors, n_sums, targets, matrix,
                                       output, is_mirrored);
            const Index from = n_shared * part / parts, to = n_shared * (part + 1) / parts;
            if (points.is_sparse) {
                tiles.sparse(first + from, first + to);
            } else if (shares_sources) {
                tiles.dense(first, last, from * kSourceBatch, to * kSourceBatch);
            } else {
                tiles.dense(first + from, first + to, 0, n_met);
            }
        });
    };
    switch (points.formula) {
        case Formula::kProductExp: run.template operator()<Formula::kProductExp>(); break;
        case Formula::kMinimumExp: run.template operator()<Formula::kMinimumExp>(); break;
        case Formula::kPower: run.template operator()<Formula::kPower>(); break;
        case Formula::kTanh: run.template operator()<Formula::kTanh>(); break;
    }
    for (Index part = 0; part < parts; ++part) {
        for (Index at = 0; at < width; at += kLanes)
            add_to(sums + at, load(&outputs[part * width + at]));
    }
}

// Writes the columns from `first` to `last` of some new rows into a cache of a symmetric matrix.
//
// The `rows` go to the cache's `places`. Row j is already at place_of[j], unless that is negative,
// and then gives column j by symmetry. For each other j in turn, `computed` has the column.
template <class T>
void add_to_cache(const InOut<T, 2>& cache, const In<Index>& rows, const In<Index>& places,
                  const In<Index>& place_of, Index first, Index last, const In<T, 2>& computed,
                  Index n_threads) {
    constexpr Index kColumns = 64, kRows = 256;  // A block of them is transposed in cache.
    const Index n = length(cache, 1), count = length(rows);
    require(length(places) == count && length(place_of) == n && length(computed, 1) >= count,
            "the new rows do not fit the cache");
    require(first >= 0 && first <= last && last <= n, "a column is out of range");
    require_below(rows, n);
    require_below(places, length(cache));
    std::vector<const T*> origins;
    Index n_computed = 0;
    for (Index j = first; j < last; ++j) {
        const bool is_cached = place_of(j) >= 0;
        require(is_cached ? place_of(j) < length(cache) : n_computed < length(computed),
                "a column is neither cached nor computed");
        origins.push_back(is_cached ? cache.data() + place_of(j) * n
                                    : computed.data() + n_computed++ * length(computed, 1));
    }
    const nb::gil_scoped_release released;
    // Threads share the columns below, so they would all wait for the same fresh pages of memory.
    // Here each row's pages are touched by one thread.
    parallel_for(first == 0 ? count : 0, n_threads, [&](Index at) {
        for (Index j = 0; j < n; j += 4096 / sizeof(T)) cache(places(at), j) = 0;
    });
    const Index n_blocks = round_up(last - first, kColumns) / kColumns;
    parallel_for(
        n_blocks, count * (last - first) > kValuesInPart ? n_threads : 1, [&](Index block) {
            const Index start = first + block * kColumns, width = std::min(kColumns, last - start);
            constexpr Index kStride =
                kRows + 16;  // A power of two would crowd the same cache sets.
            const Buffer<T> picked(kColumns * kStride);
            std::array<const T*, kColumns> columns;
            for (Index from = 0; from < count; from += kRows) {
                const auto some_rows = items(rows).subspan(from, std::min(kRows, count - from));
                for (Index j = 0; j < width; ++j) {
                    const T* origin = origins[start - first + j];
                    columns[j] = origin + from;
                    if (place_of(start + j) < 0) continue;
                    columns[j] = &picked[j * kStride];
                    std::ranges::transform(some_rows, &picked[j * kStride],
                                           [origin](Index i) { return origin[i]; });
                }
                const auto line = [&, corner = cache.data() + start, at = places.data() + from](
                                      Index i) { return corner + at[i] * n; };
                write_transposed<T>(std::span(columns).first(width), std::ssize(some_rows), line);
            }
        });
}

// Returns matrix[places][:, columns], for kernel values that are stored.
template <class T>
Out<T> gathered(const In<T, 2>& matrix, const In<Index>& places, const In<Index>& columns,
                Index n_threads) {
    require_below(places, length(matrix));
    require_below(columns, length(matrix, 1));
    const Index n = length(places);
    const Index count = length(columns);
    const Index width = length(matrix, 1);
    const Index parts = 1 + n * count / kValuesInPart;
    Buffer<T> result(n * count);
    without_gil([&] {
        parallel_for(parts, n_threads, [&](Index part) {
            for (Index at = n * part / parts; at < n * (part + 1) / parts; ++at) {
                const T* row = matrix.data() + places(at) * width;
                // The processor foresees no reads at scattered columns.
                const T* next = matrix.data() + places(std::min(at + 1, n - 1)) * width;
                if (width < 8 * count) prefetch(next, width);
                std::ranges::transform(items(columns), &result[at * count],
                                       [row](Index j) { return row[j]; });
            }
        });
    });
    return result.array(n, count);
}

// Returns weights × matrix[places], in float64.
template <class T>
Out<double> gathered_sums(const In<T, 2>& matrix, const In<Index>& places,
                          const In<double>& weights, Index n_threads) {
    require_below(places, length(matrix));
    require(length(weights) == length(places), "each place needs a weight");
    constexpr Index kAtOnce = 8;
    const Index n = length(places);
    const Index width = length(matrix, 1);
    const Index n_registers = round_up(width, kLanes) / kLanes;
    const Index parts =
        std::max(Index{1}, std::min({n_threads, n_registers, n * width / kValuesInPart}));
    auto result = Buffer<double>::zeros(n_registers * kLanes);
    without_gil([&] {
        parallel_for(parts, n_threads, [&](Index part) {
            const Index first = n_registers * part / parts * kLanes;
            const Index last = n_registers * (part + 1) / parts * kLanes;
            for (Index at = 0; at < n; at += kAtOnce) {
                std::array<const T*, kAtOnce> rows;
                std::array<double, kAtOnce> factors;
                for (Index s = 0; s < kAtOnce; ++s) {
                    rows[s] = matrix.data() + places(std::min(at + s, n - 1)) * width;
                    factors[s] = at + s < n ? weights(at + s) : 0;
                }
                const auto add = [&, sums = result.data()](Index j, auto... count) {
                    Doubles sum{};
                    unrolled<kAtOnce>(
                        [&](Index s) { sum += factors[s] * load_doubles(rows[s] + j, count...); });
                    add_to(sums + j, sum);
                };
                Index j = first;
                for (; j + kLanes <= std::min(last, width); j += kLanes) add(j);
                if (j < last) add(j, width - j);
            }
        });
    });
    return result.array(width);
}

template <class T>
void bind_precision(nb::module_& module, const char* points, const char* targets) {
    nb::class_<Targets<T>>(module, targets).def_ro("n_padded", &Targets<T>::n_padded);
    nb::class_<Points<T>> bound(module, points);
    bound
        .def(nb::init<Formula, std::uint32_t, const In<T>&, const In<T>&, Index,
                      const In<std::int32_t>&, const In<Index>&>())
        .def(
            "targets",
            [](const Points<T>& all, const In<Index>& rows, Index n_threads) {
                return Targets<T>(all, rows, n_threads);
            },
            "rows"_a, "n_threads"_a = 1);
    const auto bind_meet = [&](auto function) {
        bound.def("meet", function, "sources"_a, "weights"_a.none(), "targets"_a,
                  "out"_a.noconvert(), "first"_a, "last"_a, "n_threads"_a, "is_mirrored"_a = false);
    };
    bind_meet(meet<T, double>);
    if constexpr (std::is_same_v<T, float>) bind_meet(meet<T, T>);
    const auto bind_scaling = [&](auto function) {
        module.def("scale_rows", function, "X"_a.noconvert(), "centre"_a, "scale"_a,
                   "sums_squares"_a, "out"_a.noconvert().none(), "n_threads"_a);
    };
    bind_scaling(scale_rows<double, T>);
    bind_scaling(scale_rows<float, T>);
    module.def("add_to_cache", add_to_cache<T>, "cache"_a.noconvert(), "rows"_a, "places"_a,
               "place_of"_a, "first"_a, "last"_a, "computed"_a, "n_threads"_a);
    module.def("gathered", gathered<T>, "matrix"_a.noconvert(), "places"_a, "columns"_a,
               "n_threads"_a);
    module.def("gathered_sums", gathered_sums<T>, "matrix"_a.noconvert(), "places"_a, "weights"_a,
               "n_threads"_a);
}

}  // namespace

void bind_tiles(nb::module_& module) {
    nb::enum_<Formula>(module, "Formula")
        .value("PRODUCT_EXP", Formula::kProductExp)
        .value("MINIMUM_EXP", Formula::kMinimumExp)
        .value("POWER", Formula::kPower)
        .value("TANH", Formula::kTanh);
    module.attr("PANEL_BYTES") = kRegisters * kVectorBytes;
    module.attr("SOURCE_BATCH") = kSourceBatch;
    module.attr("COLUMN_RUN") = kColumnRun;
    bind_precision<float>(module, "Points32", "Targets32");
    bind_precision<double>(module, "Points64", "Targets64");
}

}  // namespace ordsvm
