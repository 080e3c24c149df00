// Each source file adds its own functions and classes to the module.
#pragma once

#include <nanobind/nanobind.h>

namespace ordsvm {

void bind_rows(const nanobind::module_& module);
void bind_packing(nanobind::module_& module);
void bind_hessian(nanobind::module_& module);
void bind_margins(nanobind::module_& module);
void bind_logit(nanobind::module_& module);
void bind_secants(const nanobind::module_& module);
void bind_thresholds(nanobind::module_& module);
void bind_coordinates(nanobind::module_& module);
void bind_grouped(nanobind::module_& module);
void bind_textbook_smo(nanobind::module_& module);
void bind_tiles(nanobind::module_& module);
void bind_shapley(nanobind::module_& module);
void bind_smo(const nanobind::module_& module);
void bind_grids(nanobind::module_& module);
void bind_mixture(nanobind::module_& module);
void bind_csv_lines(nanobind::module_& module);
void bind_curves(nanobind::module_& module);
void bind_elimination(const nanobind::module_& module);

}  // namespace ordsvm
