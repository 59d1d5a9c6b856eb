#include <CLI/CLI.hpp>
#include <algorithm>
#include <exception>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

import snug.cli;

namespace {

namespace cli = snug::cli;

/// The library would take the next flag for a name that was left out.
auto names_a(const std::string& thing) {
  return [thing](const std::string& name) {
    return name.empty() || name.starts_with('-') ? "it needs a " + thing + "'s name" : "";
  };
}

class Parser {
 public:
  Parser() {
    app_.set_version_flag("--version", SNUG_VERSION);
    app_.require_subcommand(0, 1);
    app_.footer(
        "Example: snug tune MODEL chats.jsonl --out tuned\nEach command has its own --help.");

    add_tune();
    CLI::App* chat = add_chat();
    CLI::App* train = add_run("train", cli::train, "Plan a run, then train it",
                              "snug train run.json --resume --set memory.budget=256MiB");
    add_training(train);
    add_output(train, "--trace", arguments_.trace, "Write the measured ops as a Chrome trace");
    CLI::App* plan = add_run("plan", cli::plan, "Plan a run without allocating its model",
                             "snug plan run.json --report plan.html");
    add_report(plan, "where the memory goes");
    add_output(plan, "--trace", arguments_.trace, "Write the planned ops as a Chrome trace");
    add_compare();
    add_run("inspect", cli::inspect, "Show the first training rows as the model gets them",
            "snug inspect run.json --rows 1")
        ->add_option("--rows", arguments_.rows, "How many to show")
        ->check(CLI::Range(0, 1 << 30))
        ->capture_default_str();
    CLI::App* eval =
        add_use("eval", cli::eval, "Measure a model on the validation data", "snug eval run.json");
    eval->add_option("data", arguments_.inputs, "A file or folder, in place of the run's own");
    CLI::App* predict = add_use("predict", cli::predict, "Apply a model to rows, texts or pictures",
                                "snug predict run.json new.csv > predictions.csv");
    predict->add_option("inputs", arguments_.inputs, "A file like the training data, or pictures")
        ->required();
    predict->add_flag("--probabilities", arguments_.probabilities, "Add a column for each class");
    for (CLI::App* sub : {eval, predict, add_generate(), chat})
      sub->add_option(
             "--weights", arguments_.weights,
             "A safetensors file, a model folder or a hub name, in place of the output folder")
          ->type_name("PATH");
    CLI::App* tokenize = add("tokenize", cli::tokenize, "Print the token ids of a text",
                             "snug tokenize gpt2 story.txt");
    tokenize
        ->add_option("tokenizer", arguments_.file, "A model folder, a hub name or a tokenizer.json")
        ->required();
    tokenize->add_option("text", arguments_.inputs, "A UTF-8 file")->required();

    CLI::App* solve = add_search("solve", cli::solve, "Schedule a graph from any framework",
                                 "snug solve graph.json --budget 2GiB");
    solve->add_option("--budget", arguments_.size, "The most memory at any step")
        ->type_name("SIZE")
        ->required();
    solve
        ->add_option("--strategy", arguments_.strategy,
                     "A checkpointing plugin; by default the best of all")
        ->type_name("NAME");
    add_search("pack", cli::pack, "Place buffers in an arena",
               "snug pack buffers.csv --capacity 1MiB")
        ->add_option("--capacity", arguments_.size,
                     "The arena's size; by default as small as can be found")
        ->type_name("SIZE");

    CLI::App* plugins = add("plugins", cli::plugins, "List the strategies and schedules found",
                            "snug plugins --check mine.so");
    CLI::Option* run = plugins->add_option("RUN.json", arguments_.file,
                                           "A run file, whose own plugins are listed too");
    CLI::Option* check =
        plugins->add_option("--check", arguments_.check, "Run the conformance suite on a plugin")
            ->type_name("FILE")
            ->excludes(run);
    plugins->add_option("--options", arguments_.options, "Its options, as a JSON object")
        ->type_name("JSON")
        ->needs(check);
    plugins->add_option("--seconds", arguments_.seconds, "The check's time limit; by default 60")
        ->check(CLI::Range(1e-3, 1e6))
        ->needs(check);
  }

  int run(std::span<char*> words) {
    try {
      app_.parse(static_cast<int>(words.size()), words.data());
    } catch (const CLI::Success& request) {
      return app_.exit(request);
    } catch (const CLI::ParseError& error) {
      const bool json = std::ranges::count(words, std::string_view("--json")) > 0;
      return cli::fail(message_for(error), snug::BadInput, json);
    }
    if (!command_) return cli::fail("name a command\n\n" + app_.help(), snug::BadInput, false);
    return cli::run(command_, arguments_);
  }

 private:
  std::string message_for(const CLI::ParseError& error) {
    if (const auto chosen = app_.get_subcommands(); !chosen.empty()) {
      const std::string& name = chosen[0]->get_name();
      std::string fault = error.what();
      if (fault.starts_with(name + ": ")) fault.erase(0, name.size() + 2);
      return fault + "; see snug " + name + " --help";
    }
    const std::vector<std::string> unknown = app_.remaining();
    if (unknown.empty() || unknown[0].starts_with('-'))
      return "name a command first; see snug --help";
    const std::vector<CLI::App*> commands = app_.get_subcommands(nullptr);
    std::vector<std::string> names(commands.size());
    std::ranges::transform(commands, names.begin(), &CLI::App::get_name);
    return '"' + unknown[0] + "\" is no command; " + snug::suggest(unknown[0], names);
  }

  CLI::App* add(const char* name, cli::Command command, const char* purpose,
                const std::string& example) {
    CLI::App* sub = app_.add_subcommand(name, purpose)->footer("Example: " + example);
    sub->add_flag("--json", arguments_.json, "Print the result as one JSON object");
    return sub->callback([this, command] { command_ = command; });
  }

  CLI::App* add_run(const char* name, cli::Command command, const char* purpose,
                    const char* example) {
    CLI::App* sub = add(name, command, purpose, example);
    sub->add_option("RUN.json", arguments_.file, "The run's JSON file")->required();
    return add_set(sub);
  }

  CLI::App* add_use(const char* name, cli::Command command, const char* purpose,
                    const char* example) {
    CLI::App* sub = add(name, command, purpose, example);
    sub->add_option("model", arguments_.file,
                    "A run file, an output folder, a model folder or a hub name")
        ->required();
    add_budget(sub);
    return add_set(sub);
  }

  /// The library would take an empty value for none.
  static CLI::Option* add_text(CLI::App* sub, const char* flag, std::optional<std::string>& text,
                               const char* purpose) {
    return sub->add_option_function<std::string>(
        flag, [&text](const std::string& value) { text = value; }, purpose);
  }

  void add_budget(CLI::App* sub) {
    add_text(sub, "--budget", arguments_.size, "The most memory that the process may take")
        ->type_name("SIZE");
  }

  CLI::App* add_set(CLI::App* sub) {
    // One value at a time, and as it is: the library would split "[1, 2]" into a list.
    sub->add_option_function<std::string>(
           "--set", [this](const std::string& text) { arguments_.overrides.push_back(text); },
           "Override a key: a.b=VALUE, as JSON or else a string")
        ->type_name("KEY=VALUE")
        ->trigger_on_parse();
    return sub;
  }

  static void add_output(CLI::App* sub, const char* flag,
                         std::optional<std::filesystem::path>& file, const std::string& purpose) {
    sub->add_option(flag, file, purpose)->type_name("FILE")->check(names_a("file"));
  }

  void add_report(CLI::App* sub, const std::string& shows) {
    add_output(sub, "--report", arguments_.report, "Write an HTML page of " + shows);
  }

  void add_compare() {
    CLI::App* sub = add_run("compare", cli::compare, "Show strategies and budgets side by side",
                            "snug compare run.json --measure --report compare.html");
    sub->add_flag("--measure", arguments_.measure, "Also time a few real updates of each");
    sub->add_option("--budget", arguments_.budgets,
                    "A budget to try in place of the sweep; repeatable")
        ->type_name("SIZE")
        ->allow_extra_args(false);
    add_report(sub, "time against memory");
  }

  void add_training(CLI::App* sub) {
    CLI::Option* resume =
        sub->add_flag("--resume", arguments_.resume, "Go on from the newest snapshot, if any");
    sub->add_flag("--overwrite", arguments_.overwrite, "Replace an earlier run's results");
    sub->add_flag("--new-data", arguments_.new_data, "Resume although the data has changed")
        ->needs(resume);
    sub->add_flag("--updates", arguments_.updates, "Print each update as a line of JSON");
    add_report(sub, "the plan, the loss and the measured memory");
  }

  void add_tune() {
    CLI::App* sub = add(
        "tune", cli::tune, "Fine-tune a model or learn a table, with settings chosen for you",
        "snug tune HuggingFaceTB/SmolLM2-135M-Instruct chats.jsonl --budget 512MiB --out tuned");
    sub->add_option("model", arguments_.model, "A model folder, a hub name, or mlp for a table")
        ->required();
    sub->add_option("data", arguments_.inputs,
                    "JSONL, JSON, CSV or text, or a folder of those or of pictures")
        ->required();
    sub->add_option("--out", arguments_.out, "The folder for the run file and the tuned model")
        ->type_name("DIR")
        ->check(names_a("folder"))
        ->required();
    add_budget(sub);
    sub->add_option("--target", arguments_.target, "The column to predict")->type_name("COLUMN");
    sub->add_flag("--full", arguments_.full, "Train every weight, and not LoRA adapters");
    sub->add_flag("--dry-run", arguments_.dry_run,
                  "Save the run file and show the plan, but do not train");
    add_training(add_set(sub));
  }

  CLI::App* add_chat() {
    CLI::App* sub = add_use("chat", cli::chat, "Talk with a model", "snug chat tuned");
    CLI::Option* once =
        add_text(sub, "--prompt", arguments_.prompt, "Answer this message, and end");
    add_text(sub, "--system", arguments_.system, "The system prompt");
    sub->add_option("--context", arguments_.context,
                    "The tokens of a conversation to keep; by default what the budget allows")
        ->check(CLI::Range(1, 1 << 30))
        ->excludes(once);
    return add_sampling(sub, "The most tokens of an answer; by default 512");
  }

  CLI::App* add_generate() {
    CLI::App* sub = add_use("generate", cli::generate, "Continue a text",
                            R"(snug generate run.json --prompt "Once upon a time")");
    add_text(sub, "--prompt", arguments_.prompt, "The text to continue")->required();
    return add_sampling(sub, "The most tokens to add; by default 64");
  }

  CLI::App* add_sampling(CLI::App* sub, const char* tokens) {
    sub->add_option("--tokens", arguments_.tokens, tokens)->check(CLI::Range(1, 1 << 30));
    sub->add_option("--temperature", arguments_.temperature,
                    "Draw tokens at random; 0, the default, takes the likeliest")
        ->check(CLI::Range(0.0, 1e6));
    sub->add_option("--top-k", arguments_.top_k, "Draw among this many likeliest tokens")
        ->check(CLI::Range(1, 1 << 30));
    sub->add_option("--top-p", arguments_.top_p,
                    "Draw among the likeliest tokens that together have this probability");
    sub->add_option("--seed", arguments_.seed, "For the draws; by default the run's")
        ->check(CLI::NonNegativeNumber);
    return sub;
  }

  CLI::App* add_search(const char* name, cli::Command command, const char* purpose,
                       const char* example) {
    CLI::App* sub = add(name, command, purpose, example);
    sub->add_option("file", arguments_.file, "The problem")->required();
    sub->add_option("--seconds", arguments_.seconds, "The time limit, on the wall clock")
        ->check(CLI::Range(0.0, 1e6));
    return sub;
  }

  CLI::App app_{"Snug trains neural networks inside a hard memory budget.", "snug"};
  cli::Arguments arguments_;
  cli::Command command_ = nullptr;
};

}  // namespace

int main(int argc, char** argv) try {
  return Parser().run(std::span(argv, argc));
} catch (const std::exception& error) {
  return cli::fail(error.what(), snug::Failed, false);
}
