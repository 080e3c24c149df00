// Lines of CSV, from columns of texts and of figures.
#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstring>
#include <string_view>

#include "arrays.hpp"

namespace ordsvm {
namespace {

constexpr Index kLongestFigure = 25;  // as in -0.0000012345678901234567
constexpr Index kSpareBytes = 16;     // `write_plain` may write over so many more.
constexpr int kMostDecimals = 22;
constexpr std::uint64_t kLeadingBit = 1ULL << 52U;

constexpr auto kPowersOfFive = [] {
    std::array<std::uint64_t, kMostDecimals + 1> powers{1};
    for (std::size_t n = 1; n < powers.size(); ++n) powers[n] = 5 * powers[n - 1];
    return powers;
}();

constexpr auto kDigitPairs = [] {
    std::array<std::array<char, 2>, 100> pairs{};
    for (std::size_t n = 0; n < pairs.size(); ++n)
        pairs[n] = {static_cast<char>('0' + n / 10), static_cast<char>('0' + n % 10)};
    return pairs;
}();

struct Decimal {
    std::uint64_t digits;  // There are 16 or 17, and the last may be zeros.
    unsigned n_decimals;
};

// The shortest decimal that reads back as `size`, which is from 1e-6 to 1e10 and no power of two.
//
// The size is scaled by a power of ten, so that the numbers that read back as it span from 1 to 10
// units. That span holds the nearest whole number and at most one multiple of ten, which is
// shorter. In this range 128 bits hold all of that exactly, and no end of the span is a whole
// number.
Decimal shortest_decimal(double size) {
    const auto bits = std::bit_cast<std::uint64_t>(size);
    const auto binary_places = static_cast<unsigned>(1075 - (bits >> 52U));
    const unsigned n_decimals = 1 + binary_places * 30'103 / 100'000;  // log10(2) is 0.30103.
    const unsigned shift = binary_places - n_decimals + 1;
    const std::uint64_t half_span = kPowersOfFive[n_decimals];
    const __uint128_t scaled = __uint128_t{kLeadingBit + bits % kLeadingBit} * 2 * half_span;
    const auto whole = static_cast<std::uint64_t>(scaled >> shift);
    const std::uint64_t unit = 1ULL << shift, fraction = static_cast<std::uint64_t>(scaled) % unit;
    const std::uint64_t tens = (whole + ((fraction + half_span) >> shift)) / 10 * 10;
    const bool is_in_span = tens > static_cast<std::uint64_t>((scaled - half_span) >> shift);
    const std::uint64_t nearest = whole + (fraction + whole % 2 > unit / 2 ? 1 : 0);
    return {is_in_span ? tens : nearest, n_decimals};
}

void write_eight_digits(char* out, std::uint32_t number) {
    const std::uint32_t high = number / 10'000, low = number % 10'000;
    for (const std::uint32_t pair : {high / 100, high % 100, low / 100, low % 100})
        out = std::ranges::copy(kDigitPairs[pair], out).out;
}

// Writes what std::to_chars would, in a third of the time. Copies of a fixed size are the quickest.
char* write_plain(char* out, Decimal decimal) {
    constexpr unsigned kWidth = 24;
    constexpr std::uint64_t kEight = 100'000'000;
    std::array<char, 2 * std::size_t{kWidth}> padded{};
    char* const digits = padded.data();
    write_eight_digits(digits, static_cast<std::uint32_t>(decimal.digits / kEight / kEight));
    write_eight_digits(digits + 8, static_cast<std::uint32_t>(decimal.digits / kEight % kEight));
    write_eight_digits(digits + 16, static_cast<std::uint32_t>(decimal.digits % kEight));
    const unsigned point = kWidth - decimal.n_decimals;
    const unsigned first = std::min(decimal.digits < kEight * kEight ? 8U : 7U, point - 1);
    unsigned end = kWidth;
    while (end > point && digits[end - 1] == '0') --end;
    std::memcpy(out, digits + first, 16);
    out += point - first;
    *out = '.';
    std::memcpy(out + 1, digits + point, kWidth);
    return end == point ? out : out + 1 + (end - point);
}

// The fewest digits that read back as the value, laid out as Arrow does: with an exponent only
// below 1e-6 and from 1e10. NaN is an empty cell.
char* write_figure(char* out, double value) {
    if (std::isnan(value)) return out;
    const double size = std::abs(value);
    const bool is_plain = size == 0 || (size >= 1e-6 && size < 1e10);
    if (is_plain && std::bit_cast<std::uint64_t>(size) % kLeadingBit != 0) {
        *out = '-';
        return write_plain(out + (value < 0 ? 1 : 0), shortest_decimal(size));
    }
    const auto form = is_plain ? std::chars_format::fixed : std::chars_format::scientific;
    char* const end = std::to_chars(out, out + kLongestFigure, value, form).ptr;
    if (is_plain || end[-3] != '-' || end[-2] != '0') return end;
    end[-2] = end[-1];  // e-07 becomes e-7
    return end - 1;
}

// A column's latest figure and its spelling. The lines that explain a row repeat most of theirs.
class LatestFigure {
  public:
    char* write(char* out, double value) {
        if (const auto bits = std::bit_cast<std::uint64_t>(value); bits != bits_) {
            bits_ = bits;
            spelling_ = out;
            out = write_figure(out, value);
            size_ = out - spelling_;
            return out;
        }
        // A copy of a fixed size is quicker, and every figure has this much room.
        std::memmove(out, spelling_, kLongestFigure);
        return out + size_;
    }

  private:
    static constexpr std::array<char, kLongestFigure> kEmpty{};
    std::uint64_t bits_ = ~std::uint64_t{0};  // These are the bits of a NaN.
    const char* spelling_ = kEmpty.data();
    Index size_ = 0;
};

// A spreadsheet may split at a semicolon or a tab too, so a text that holds one is quoted.
bool needs_quotes(char letter) {
    return letter == '"' || letter == ',' || letter == ';' || letter == '\t' || letter == '\r' ||
           letter == '\n';
}

char* write_quoted(char* out, std::string_view text) {
    *out++ = '"';
    for (const char letter : text) {
        if (letter == '"') *out++ = '"';
        *out++ = letter;
    }
    *out++ = '"';
    return out;
}

char* write_text(char* out, std::string_view text) {
    char* end = out;
    for (const char letter : text) {
        if (needs_quotes(letter)) return write_quoted(out, text);
        *end++ = letter;
    }
    return end;
}

// Text i is text[starts[i]:starts[i + 1]]. `codes` has a row for each column of texts, which says
// what text each line has, and `figures` has a row for each column of figures. `is_figure` says
// how the two kinds of column alternate.
Out<std::uint8_t> csv_lines(const In<std::uint8_t>& text, const In<Index>& starts,
                            const In<Index, 2>& codes, const In<double, 2>& figures,
                            const In<bool>& is_figure) {
    const Index n_lines = length(codes, 1), n_columns = length(is_figure);
    require_starts(starts, length(text));
    require_below(codes, length(starts) - 1);
    require(n_columns > 0 && length(figures, 1) == n_lines &&
                length(figures) == std::ranges::count(items(is_figure), true) &&
                length(codes) == n_columns - length(figures),
            "the columns do not fit together");
    const char* const letters = reinterpret_cast<const char*>(text.data());
    const Index* const text_starts = starts.data();
    const auto text_of = [=](Index code) {
        return std::string_view(letters + text_starts[code], letters + text_starts[code + 1]);
    };
    Buffer<std::uint8_t> lines;
    const Index n_written = without_gil([&] {
        Index n_bytes = kSpareBytes + n_lines * (n_columns + length(figures) * kLongestFigure);
        for (const Index code : items(codes)) n_bytes += 2 + 2 * std::ssize(text_of(code));
        lines = Buffer<std::uint8_t>(n_bytes);
        std::vector<LatestFigure> latest(static_cast<std::size_t>(length(figures)));
        const auto kinds = items(is_figure);
        const Index* const all_codes = codes.data();
        const double* const all_figures = figures.data();
        char* const start = reinterpret_cast<char*>(lines.data());
        char* out = start;
        for (Index line = 0; line < n_lines; ++line) {
            Index next_code = line, next_figure = line;
            auto column_of_figures = latest.begin();
            for (const bool has_figure : kinds) {
                if (has_figure) {
                    out = (column_of_figures++)->write(out, all_figures[next_figure]);
                    next_figure += n_lines;
                } else {
                    out = write_text(out, text_of(all_codes[next_code]));
                    next_code += n_lines;
                }
                *out++ = ',';
            }
            out[-1] = '\n';
        }
        return out - start;
    });
    return lines.array(n_written);
}

}  // namespace

void bind_csv_lines(nb::module_& module) {
    module.def("csv_lines", csv_lines, "text"_a, "starts"_a, "codes"_a, "figures"_a, "is_figure"_a);
}

}  // namespace ordsvm
