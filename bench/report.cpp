#include "report.hpp"

#include <iomanip>
#include <set>
#include <sstream>

#include "headline.hpp"
#include "machine.hpp"
#include "text.hpp"

namespace bench {
namespace {

bool on_gpu(const Run& run) { return run.backend == hoststream::Backend::cuda; }

/// The figure of a case whose spread the table shows.
std::string main_figure(const Case& one) {
  for (const char* figure :
       {"gb_per_s", "p50_us", "slowdown", "drain_us", "overlap", "mrecords_per_s"}) {
    if (one.samples.contains(figure)) return figure;
  }
  return one.samples.begin()->first;
}

void write_sweep(std::ostream& out, const std::vector<Case>& cases, const std::string& sweep) {
  std::vector<const Case*> rows;
  for (const Case& one : cases) {
    if (one.sweep == sweep) rows.push_back(&one);
  }
  const std::string main = main_figure(*rows.front());
  std::set<std::string> columns;
  for (const Case* row : rows) {
    for (const auto& [figure, values] : row->samples) {
      const bool matters = figure != "memory_growth_mib" || sweep == "length";
      if (figure != main && matters) columns.insert(figure);
    }
  }

  out << '\n'
      << std::left << std::setw(51) << sweep << std::right << std::setw(10) << main << std::setw(15)
      << "(min-max)";
  for (const std::string& column : columns) out << "  " << column;
  for (const Case* row : rows) {
    const std::vector<double>& values = row->samples.at(main);
    out << "\n  " << std::left << std::setw(25) << row->contender << std::setw(24) << row->point
        << std::right << std::setw(10) << rounded(row->median(main)) << std::setw(15)
        << "(" + rounded(quantile(values, 0)) + "-" + rounded(quantile(values, 1)) + ")";
    for (const std::string& column : columns) {
      out << std::setw(static_cast<int>(column.size()) + 2)
          << (row->samples.contains(column) ? rounded(row->median(column)) : "");
    }
  }
  out << '\n';
}

void write_conclusion(std::ostream& out, const std::vector<Case>& cases) {
  out << "\nheadline\n";
  for (const Headline& one : headlines(cases)) {
    out << "  " << std::left << std::setw(28) << one.key << std::right << std::setw(8)
        << rounded(one.value) << "   " << one.meaning;
    if (one.bound != Headline::none) {
      out << "; target " << (one.bound == Headline::at_most ? "<= " : ">= ") << one.target
          << (one.met() ? "" : ", missed");
    }
    out << '\n';
  }
  out << "\nRecommendation\n";
  for (const std::string& line : recommendation(cases)) out << "  " << line << '\n';
}

Json case_as_json(const Case& one) {
  Json figures;
  for (const auto& [figure, values] : one.samples) {
    figures[figure] = {{"median", quantile(values, 0.5)},
                       {"min", quantile(values, 0)},
                       {"max", quantile(values, 1)}};
  }
  const Setup& setup = one.setup;
  return {{"sweep", one.sweep},
          {"contender", one.contender},
          {"point", one.point},
          {"setup",
           {{"record_bytes", setup.record_bytes},
            {"stage_bytes", (setup.large_stage ? 32 : 4) * KiB},
            {"lanes", setup.lanes},
            {"blocks_each", setup.blocks_each},
            {"partitions", setup.partitions},
            {"capacity", setup.ring_bytes()},
            {"batch_bytes", setup.batch_bytes},
            {"bytes", setup.bytes},
            {"offered", setup.offered}}},
          {"figures", figures}};
}

}  // namespace

std::string as_text(const Run& run) {
  std::ostringstream out;
  out << heading(run.backend, sentence("medians of ", run.rounds, " rounds"));
  std::vector<std::string> sweeps;
  for (const Case& one : run.cases) {
    if (std::ranges::find(sweeps, one.sweep) != sweeps.end()) continue;
    sweeps.push_back(one.sweep);
    write_sweep(out, run.cases, one.sweep);
  }
  if (on_gpu(run)) {
    write_conclusion(out, run.cases);
  } else {
    out << '\n' << smoke_label << '\n';
  }
  return out.str();
}

std::string as_json(const Run& run) {
  Json report = heading_as_json(run.backend);
  report.update({{"rounds", run.rounds},
                 {"headline", Json::object()},
                 {"recommendation", Json::array()},
                 {"cases", Json::array()}});
  if (on_gpu(run)) {
    for (const Headline& one : headlines(run.cases)) report["headline"][one.key] = one.value;
    report["recommendation"] = recommendation(run.cases);
  }
  for (const Case& one : run.cases) report["cases"].push_back(case_as_json(one));
  return report.dump(1) + "\n";
}

}  // namespace bench
