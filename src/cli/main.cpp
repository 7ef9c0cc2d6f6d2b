// The command line. CLI11 is slow to compile, so only this file sees it.
#include <CLI/CLI.hpp>
#include <cstring>

#include "base/error.h"
#include "base/system.h"
#include "cli/commands.h"

namespace gpuwhy::cli {
namespace {

constexpr int kBadInput = 2;

void add_text_or_json(CLI::App& command, std::string& format) {
  command.add_option("--format", format, "text (default) or json")
      ->check(CLI::IsMember({"text", "json"}).description(""))
      ->type_name("FORMAT");
}

CLI::App* add_run(CLI::App& app, RunArguments& arguments) {
  CLI::App* run = app.add_subcommand("run", "Record a command and its children, then print the verdict");
  run->add_option("-o,--output", arguments.output, "Folder to put the run in (default: gpuwhy-runs)")
      ->type_name("DIR");
  run->add_option("--trace", arguments.trace, "What to record (default: all); see below")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->type_name("LIST");
  run->add_option("--region", arguments.regions,
                  "Record only while this region is open; repeatable, and * and ? work")
      ->allow_extra_args(false)
      ->type_name("NAME");
  run->add_option("--delay", arguments.delay, "Start recording after this long, such as 30s")
      ->type_name("TIME");
  run->add_option("--duration", arguments.duration, "Record for this long; the command runs on")
      ->type_name("TIME");
  run->add_flag("--paused", arguments.paused, "Record nothing until the program calls gpuwhy_start()");
  run->add_option("--memory", arguments.memory, "Most memory for the agent in each process (default: 32M)")
      ->type_name("SIZE");
  run->add_option("--sample-rate", arguments.sample_hz, "Stack samples a second for each thread")
      ->check(CLI::Range(1, 1000).description(""))
      ->type_name("HZ");
  run->add_flag("--sample-interrupt", arguments.sample_by_interrupt,
                "Without perf events, stop running threads briefly to sample them");
  run->add_option("--telemetry-interval", arguments.telemetry_interval,
                  "Time between samples of power, clocks and memory (default: 100ms)")
      ->type_name("TIME");
  run->add_option("--amd-tool", arguments.amd_tool,
                  "What traces AMD GPUs: auto (default), sdk, rocprofv3 or rocprof")
      ->check(CLI::IsMember({"auto", "sdk", "rocprofv3", "rocprof"}).description(""))
      ->type_name("TOOL");
  run->add_flag("-q,--quiet", arguments.quiet, "Print no verdict");
  run->add_option("command", arguments.command, "The command and its arguments, after --")->type_name("");
  run->footer(
      "Sources: cuda, hip, opencl, openmp, openacc, kokkos, mpi, nccl, nvtx, roctx, regions, stacks,\n"
      "telemetry. Not part of all: all-calls, unified-memory.\n"
      "no-SOURCE leaves one out; none records nothing. Exits as the command did.\n\nExamples:\n"
      "  gpuwhy run -- ./app --size 512\n"
      "  srun -n 16 gpuwhy run --delay 30s --duration 10s -- ./app\n"
      "  gpuwhy run --region 'step*' -- python train.py");
  return run;
}

void add_report(CLI::App& app, ReportArguments& arguments) {
  CLI::App* report = app.add_subcommand("report", "Say where the time went, why, and what to change");
  report
      ->add_option("paths", arguments.paths,
                   "A recording, or PyTorch profiler traces (default: the newest run here)")
      ->type_name("");
  add_text_or_json(*report, arguments.format);
  report->add_option("-o,--output", arguments.output, "Write to this file")->type_name("FILE");
  report->add_option("--top", arguments.top, "Rows in each text table (default: 10; 0 for all)")
      ->check(CLI::Range(0, INT_MAX).description(""))
      ->type_name("N");
  report->footer(
      "Examples:\n"
      "  gpuwhy report\n"
      "  gpuwhy report trace.json.gz\n"
      "  gpuwhy report traces/ --format json -o report.json");
}

void add_export(CLI::App& app, ExportArguments& arguments) {
  CLI::App* command =
      app.add_subcommand("export", "Convert traces to a recording, which is smaller and faster to read");
  command->add_option("paths", arguments.paths, "What to convert, as for report")->type_name("");
  command->add_option("--to", arguments.to, "gpuwhy")
      ->required()
      ->check(CLI::IsMember({"gpuwhy"}).description(""))
      ->type_name("FORMAT");
  command->add_option("-o,--output", arguments.output, "Folder to put the new run in")
      ->required()
      ->type_name("DIR");
  command->add_option("--format", arguments.format, "Of the summary: text (default) or json")
      ->check(CLI::IsMember({"text", "json"}).description(""))
      ->type_name("FORMAT");
  command->footer("Example:\n  gpuwhy export traces/ --to gpuwhy -o converted");
}

void add_gpu_options(CLI::App& command, GpuArguments& arguments) {
  command
      .add_option("-d,--devices", arguments.devices, "Only these: indices, ranges, UUIDs or PCI addresses")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->type_name("LIST");
  command.add_flag("-a,--all", arguments.all, "Also the GPUs that a program started here would not get");
  command.add_option("--sysroot", arguments.sysroot, "Read sys/ and proc/ from this saved tree")
      ->type_name("DIR");
}

void add_interval(CLI::App& command, std::string& interval) {
  command.add_option("-i,--interval", interval, "Time between samples, such as 100ms (default: 1s)")
      ->type_name("TIME");
}

void add_devices(CLI::App& app, DevicesArguments& arguments) {
  CLI::App* command = app.add_subcommand("devices", "List the GPUs here, with their state and processes");
  add_gpu_options(*command, arguments.gpus);
  command->add_flag("--rates", arguments.rates, "Take 0.2 s longer, for values that need two reads");
  add_text_or_json(*command, arguments.gpus.format);
  command->footer(
      "GPU 0 is the one that a program started here would get. JSON has every metric.\n\nExamples:\n"
      "  gpuwhy devices\n"
      "  srun --gpus 2 gpuwhy devices --all\n"
      "  gpuwhy devices --rates --format json");
}

void add_metrics(CLI::App& app, GpuArguments& arguments) {
  CLI::App* command = app.add_subcommand("metrics", "List what each GPU can measure, and why not");
  add_gpu_options(*command, arguments);
  add_text_or_json(*command, arguments.format);
  command->footer("Examples:\n  gpuwhy metrics\n  gpuwhy metrics -d 0 --format json");
}

void add_watch(CLI::App& app, WatchArguments& arguments) {
  CLI::App* command = app.add_subcommand("watch", "Print metrics as a stream of lines");
  command->add_option("-m,--metrics", arguments.metrics, "Names from gpuwhy metrics, or all")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->type_name("LIST");
  add_interval(*command, arguments.interval);
  command->add_option("-n,--count", arguments.count, "Stop after this many samples (default: at Ctrl-C)")
      ->check(CLI::Range(int64_t{1}, INT64_MAX).description(""))
      ->type_name("N");
  add_gpu_options(*command, arguments.gpus);
  command->add_flag("--node-power", arguments.node_power, "Add a line for each power sensor of the node");
  command->add_option("--format", arguments.gpus.format, "table (default), csv, or json: an object a line")
      ->check(CLI::IsMember({"text", "table", "csv", "json", "jsonl"}).description(""))
      ->type_name("FORMAT");
  command->footer(
      "A metric's unit may be left off, and * and ? work.\n\nExamples:\n"
      "  gpuwhy watch\n"
      "  gpuwhy watch -m power,energy -i 100ms --format csv > power.csv\n"
      "  gpuwhy watch -d 0-3 -m 'sm_*,tensor_active' -n 10 --format json");
}

void add_top(CLI::App& app, TopArguments& arguments) {
  CLI::App* command = app.add_subcommand("top", "Show GPUs live: graphs, processes and throttling");
  add_interval(*command, arguments.interval);
  add_gpu_options(*command, arguments.gpus);
  command->add_flag("--ascii", arguments.ascii, "Draw without block characters");
  command->footer(
      "Press ? for the keys, and q to quit. For scripts, use gpuwhy watch.\n\nExamples:\n"
      "  gpuwhy top\n"
      "  ssh -t node017 gpuwhy top -i 500ms\n"
      "  srun --jobid 4211 --overlap --pty gpuwhy top");
}

// Ours end at "--", or at the first word that is neither an option nor an option's value.
size_t count_own_words(const CLI::App& run, std::span<char*> words) {
  size_t count = 2;
  while (count < words.size() && words[count][0] == '-' && std::strcmp(words[count], "--") != 0) {
    const CLI::Option* option = run.get_option_no_throw(words[count]);
    const bool value_follows = option != nullptr && option->get_expected_max() > 0;
    count += value_follows && count + 1 < words.size() && std::strcmp(words[count + 1], "--") != 0 ? 2 : 1;
  }
  return count;
}

int dispatch(std::span<char*> words) {
  CLI::App app("gpuwhy tells why a GPU job is slow.", "gpuwhy");
  app.set_version_flag("--version", "gpuwhy " GPUWHY_VERSION);
  app.require_subcommand(0, 1);
  app.footer("Start with:\n  gpuwhy devices\n  gpuwhy run -- ./app");
  RunArguments run;
  ReportArguments report;
  ExportArguments conversion;
  DevicesArguments devices;
  GpuArguments metrics;
  WatchArguments watch;
  TopArguments top;
  const CLI::App* run_parser = add_run(app, run);
  // Setting up a parser takes time, and run is in the way of every rank's start.
  const bool is_run = words.size() > 1 && std::strcmp(words[1], "run") == 0;
  if (!is_run) {
    add_report(app, report);
    add_export(app, conversion);
    add_devices(app, devices);
    add_metrics(app, metrics);
    add_watch(app, watch);
    add_top(app, top);
  }

  // The command's words never pass through the parser, which would split "[a,b]" and drop a second "--".
  const size_t own_count = is_run ? count_own_words(*run_parser, words) : words.size();
  try {
    app.parse(static_cast<int>(own_count), words.data());
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0) return app.exit(error);
    const std::vector<CLI::App*> given = app.get_subcommands();
    throw Error("{}; see gpuwhy {}--help", error.what(), given.empty() ? "" : given[0]->get_name() + " ");
  }
  if (*run_parser) {
    const bool has_separator = own_count < words.size() && std::strcmp(words[own_count], "--") == 0;
    run.command.assign(words.begin() + static_cast<long>(own_count) + (has_separator ? 1 : 0), words.end());
    run.own_arguments = {words.front(), words.back() + std::strlen(words.back()) + 1};
    return run_command(run);
  }
  if (app.got_subcommand("report")) return report_command(report);
  if (app.got_subcommand("export")) return export_command(conversion);
  if (app.got_subcommand("devices")) return devices_command(devices);
  if (app.got_subcommand("metrics")) return metrics_command(metrics);
  if (app.got_subcommand("watch")) return watch_command(watch);
  if (app.got_subcommand("top")) return top_command(top);
  std::cerr << app.help();
  return kBadInput;
}

}  // namespace
}  // namespace gpuwhy::cli

int main(int argc, char** argv) {
  try {
    return gpuwhy::cli::dispatch({argv, static_cast<size_t>(argc)});
  } catch (const std::bad_alloc&) {
    gpuwhy::say("out of memory");
  } catch (const std::exception& error) {
    gpuwhy::say(error.what());
  }
  return gpuwhy::cli::kBadInput;
}
