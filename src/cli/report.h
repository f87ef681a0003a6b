#pragma once

#include <string>

#include "cli/measurements.h"

namespace millrace::cli {

// One HTML page, with no script and nothing to fetch: the finding, a time chart, and value ranges by layer.
std::string ReportPage(const std::string& model_path, const Call& call, const Inspection& inspection,
                       const debug::Profiler& profiler);

}  // namespace millrace::cli
