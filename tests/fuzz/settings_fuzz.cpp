// Reads the input as each of the files that an operator writes.

#include "base/files.h"
#include "base/temporary_folder.h"
#include "cli/habits/config_file.h"
#include "fleet/fleet_file.h"
#include "fleet/kubernetes/manifests.h"
#include "fuzz/model_checks.h"
#include "serving/auth/key_file.h"
#include "text/template_file.h"
#include "train/data/prompt_file.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace tandem;
  static const TemporaryFolder kFolder;
  static const fleet::Fleet kFleet = fleet::parse_fleet(
      "[models.m]\nsource = \"a/b\"\ncores = 1\nmemory = \"2G\"\n[[profiles]]\nname = \"p\"\nserve "
      "= [{ model = \"m\" }]\n",
      "f.toml");
  const std::string_view text(reinterpret_cast<const char*>(data), size);
  const std::filesystem::path file = kFolder.path() / "input";
  write_file(file, text);

  fuzz::passes_or_names("input", [&] {
    for (const serving::KeyLine& line : serving::parse_key_file(text, "input"))
      fuzz::require(!line.key.empty() && line.allowance.priority >= 1, "a key can be used");
  });
  fuzz::passes_or_names("input", [&] {
    for (const train::PromptRecord& record : train::split_prompt_file(text, "input"))
      fuzz::require(record.line >= 1 && record.text.size() <= size, "a prompt is in its file");
  });
  fuzz::passes_or_names("input", [&] { cli::read_config_file(file); });
  fuzz::passes_or_names("input", [&] { read_template_file(file); });
  // The chart's own refusals name a value, and no file.
  fuzz::passes_or_names("", [&] {
    fleet::ManifestOptions options;
    options.name = "f";
    options.values = file;
    fleet::emit_kubernetes(kFleet, kFleet.profiles.front(), options);
  });
  return 0;
}
