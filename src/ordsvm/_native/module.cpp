// One build of the inner loops. CMakeLists.txt makes one for each instruction set.
#include "module.hpp"

NB_MODULE(ORDSVM_MODULE, module) {  // NOLINT: the macro is nanobind's
    // The command line skips the last collection of garbage, which nanobind would call a leak.
    nanobind::set_leak_warnings(false);
    ordsvm::bind_rows(module);
    ordsvm::bind_packing(module);
    ordsvm::bind_hessian(module);
    ordsvm::bind_margins(module);
    ordsvm::bind_logit(module);
    ordsvm::bind_secants(module);
    ordsvm::bind_thresholds(module);
    ordsvm::bind_coordinates(module);
    ordsvm::bind_grouped(module);
    ordsvm::bind_textbook_smo(module);
    ordsvm::bind_tiles(module);
    ordsvm::bind_shapley(module);
    ordsvm::bind_smo(module);
    ordsvm::bind_grids(module);
    ordsvm::bind_mixture(module);
    ordsvm::bind_csv_lines(module);
    ordsvm::bind_curves(module);
    ordsvm::bind_elimination(module);
}
